//! Distributions of plants, and the sampling of one plant for an episode.

use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::{Interval, Plant, Purpose, Seed, Stream, UNLIMITED, Variation};

/// The actuators that a fault affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultTarget {
    /// The input with this index.
    Input(usize),
    /// This number of inputs, sampled from those without a fault.
    Any(usize),
}

/// A loss of effectiveness: from some time on, an actuator delivers a fraction of its command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    /// The affected actuators.
    pub target: FaultTarget,
    /// The range of the delivered fraction, which is sampled for each actuator.
    pub effectiveness: Interval,
    /// The range of the onset time, in seconds.
    pub time: Interval,
}

/// A first-order Gauss–Markov disturbance, held over each period.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gust {
    /// The stationary standard deviation, in the units of the state's rate.
    pub standard_deviation: f64,
    /// The correlation time, in seconds.
    pub correlation_time: f64,
}

/// The ranges from which each episode samples its plant, uniformly and independently.
#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    /// The range of each quantity. All lags use one sample. The effectiveness is 1 here; `faults` change it.
    pub ranges: Variation<Interval>,
    /// Whether each of `ranges` is sampled only at its two bounds.
    pub extremes_only: bool,
    /// The factor on the distance of the starts from the trim.
    pub start_scale: f64,
    /// The faults, with those of named inputs first.
    pub faults: Vec<Fault>,
    /// The gust on each state's rate, in addition to its steady disturbance.
    pub gusts: Vec<Gust>,
    /// The range of the standard deviation of white Gaussian noise on each measurement.
    pub noise: Vec<Interval>,
    /// The range of the probability that a reading is lost.
    pub dropout: Interval,
}

/// The plant of one episode.
#[derive(Clone, Debug, PartialEq)]
pub struct PlantSample {
    /// The sampled quantities, with the effectiveness after the faults.
    pub variation: Variation<f64>,
    /// The onset time of each input's fault, in seconds.
    pub fault_time: Vec<f64>,
    /// The standard deviation of the noise on each measurement.
    pub noise: Vec<f64>,
    /// The probability that a reading is lost.
    pub dropout: f64,
}

impl Conditions {
    /// The conditions that give exactly the model of `plant`.
    pub fn nominal(plant: &Plant) -> Self {
        Self {
            ranges: Variation::nominal(plant).map(|_, value| Interval::point(*value)),
            extremes_only: false,
            start_scale: 1.0,
            faults: Vec::new(),
            gusts: vec![Gust::default(); plant.states.len()],
            noise: vec![Interval::point(0.0); plant.measurements.len()],
            dropout: Interval::point(0.0),
        }
    }

    /// The lowest effectiveness of the input with the index `input`.
    pub fn get_min_effectiveness(&self, input: usize) -> f64 {
        self.get_effectiveness_range(input).min
    }

    /// The range of the effectiveness of the input with the index `input`, before and after any fault.
    pub fn get_effectiveness_range(&self, input: usize) -> Interval {
        let can_affect_input = |fault: &&Fault| match fault.target {
            FaultTarget::Input(index) => index == input,
            FaultTarget::Any(_) => true,
        };
        self.faults.iter().filter(can_affect_input).fold(Interval::point(1.0), |hull, fault| {
            hull.including(fault.effectiveness.min).including(fault.effectiveness.max)
        })
    }

    /// Whether a lag or a rate limit gives the actuators a position that differs from their command.
    pub fn has_actuator_state(&self) -> bool {
        self.ranges.lag.iter().any(|lag| lag.max > 0.0)
            || self.ranges.rate_limit.iter().any(|rate| rate.min < UNLIMITED)
    }

    /// The number of earlier commands that the longest delay can still hold, at this `period`.
    pub fn count_pending_commands(&self, period: f64) -> usize {
        (self.ranges.delay.max / period * (1.0 - 1e-9)).ceil() as usize
    }

    /// Samples the plant of the episode with the index `episode`.
    pub fn sample_plant(&self, seed: Seed, episode: u64) -> PlantSample {
        // Most conditions have no ranges, so the stream is created on first use.
        let mut stream = None;
        let mut sample_fraction = |range: Interval, extremes_only: bool| {
            if range.is_point() {
                return 0.0;
            }
            let create_stream = || seed.create_stream(Purpose::Parameters, episode);
            let fraction: f64 = stream.get_or_insert_with(create_stream).random();
            if extremes_only { fraction.round() } else { fraction }
        };
        let mut variation = self
            .ranges
            .map(|_, range| range.interpolate(sample_fraction(*range, self.extremes_only)));
        if let Some(range) = self.ranges.lag.iter().find(|range| !range.is_point()) {
            let fraction = sample_fraction(*range, self.extremes_only);
            variation.lag = self.ranges.lag.iter().map(|lag| lag.interpolate(fraction)).collect();
        }
        let mut sample_uniform = |range: Interval| range.interpolate(sample_fraction(range, false));
        let mut sample = PlantSample {
            fault_time: vec![0.0; variation.lag.len()],
            variation,
            noise: self.noise.iter().copied().map(&mut sample_uniform).collect(),
            dropout: sample_uniform(self.dropout),
        };
        if !self.faults.is_empty() {
            self.apply_faults(&mut sample, &mut seed.create_stream(Purpose::Faults, episode));
        }
        sample
    }

    fn apply_faults(&self, sample: &mut PlantSample, stream: &mut Stream) {
        let mut healthy_inputs: Vec<usize> = (0..sample.fault_time.len()).collect();
        for fault in &self.faults {
            let faulty_inputs = match fault.target {
                FaultTarget::Input(input) => vec![input],
                FaultTarget::Any(count) => healthy_inputs.iter().copied().sample(stream, count),
            };
            healthy_inputs.retain(|input| !faulty_inputs.contains(input));
            for input in faulty_inputs {
                sample.variation.effectiveness[input] = fault.effectiveness.sample(stream);
                sample.fault_time[input] = fault.time.sample(stream);
            }
        }
    }
}
