//! The report's figures of one episode under every controller.

use trimtab_sim::{Diagnostic, Plant, Sample, Trace, Variation};

use super::describe_outcome;
use crate::html::chart::{Chart, GREY, Line, create_line};
use crate::html::page::Figure;
use crate::study::example_episode::ExampleEpisode;
use crate::{Results, Signal, format_significant};

const FIGURE_SIZE: [f64; 2] = [320.0, 190.0];

pub(super) struct EpisodeFigures {
    pub(super) case: String,
    /// How the episode's plant differs from the model, in words.
    pub(super) plant_summary: String,
    /// For each controller, its name and how its episode ended.
    pub(super) outcomes: Vec<(String, String)>,
    /// The states, followed by the commands.
    pub(super) states: Vec<Figure>,
    pub(super) inputs: Vec<Figure>,
    pub(super) estimates: Vec<Figure>,
}

impl EpisodeFigures {
    pub(super) fn new(example: &ExampleEpisode, results: &Results) -> Self {
        let plant = &example.study.scenario.problem.plant;
        let plotter = Plotter { plant, example, results };
        let format_outcome = |trace: &Trace| {
            let duration = (trace.samples.len() - 1) as f64 * plant.period;
            format!("{} at {} s", describe_outcome(&trace.outcome), format_significant(duration))
        };
        let states = (0..plant.states.len()).map(|index| plotter.plot_state(index));
        let commands = (0..plant.commands.len()).map(|index| plotter.plot_command(index));
        let labels = Variation::create_labels(plant);
        let estimates = labels.entries().enumerate();
        Self {
            case: example.case.clone(),
            plant_summary: describe_plant(plant, &example.traces[0]),
            outcomes: (results.controllers.iter().cloned())
                .zip(example.traces.iter().map(format_outcome))
                .collect(),
            states: states.chain(commands).collect(),
            inputs: (0..plant.inputs.len()).map(|index| plotter.plot_input(index)).collect(),
            estimates: estimates
                .filter_map(|(index, label)| plotter.plot_estimate(index, label))
                .collect(),
        }
    }
}

struct Plotter<'a> {
    plant: &'a Plant,
    example: &'a ExampleEpisode<'a>,
    results: &'a Results,
}

impl Plotter<'_> {
    fn create_time_series(&self, values: Vec<f64>, colour: &str) -> Line {
        let times = (0..values.len()).map(|step| step as f64 * self.plant.period);
        create_line(times.zip(values), colour)
    }

    fn plot_trace(&self, trace: &Trace, get_value: &dyn Fn(&Sample) -> f32, colour: &str) -> Line {
        let values = trace.samples.iter().map(|sample| get_value(sample).into());
        self.create_time_series(values.collect(), colour)
    }

    /// A dashed grey line, for what the controllers' curves are compared with.
    fn plot_reference(&self, trace: &Trace, get_value: &dyn Fn(&Sample) -> f32) -> Line {
        self.plot_trace(trace, get_value, GREY).with_stroke_width(1.2).with_dashes()
    }

    /// A line for each controller.
    fn plot_all_traces(&self, get_value: &dyn Fn(&Sample) -> f32) -> Vec<Line> {
        let traces = self.example.traces.iter().zip(&self.results.legend);
        traces.map(|(trace, entry)| self.plot_trace(trace, get_value, &entry.colour)).collect()
    }

    fn plot_state(&self, index: usize) -> Figure {
        let get_state = |sample: &Sample| sample.x[index];
        let mut chart = Chart::new();
        self.plot_all_traces(&get_state).into_iter().for_each(|line| chart.add_line(line));
        chart.add_line(self.plot_reference(&self.example.baseline, &get_state));
        build_figure(&self.plant.states[index].signal, chart)
    }

    fn plot_command(&self, index: usize) -> Figure {
        let trace = find_longest(&self.example.traces).expect("a study has a controller");
        let mut chart = Chart::new();
        chart
            .add_line(self.plot_reference(trace, &|sample| sample.c[index]).with_zero_order_hold());
        build_figure(&self.plant.measurements[self.plant.sensor_count() + index], chart)
    }

    fn plot_input(&self, index: usize) -> Figure {
        let input = &self.plant.inputs[index];
        let mut chart = Chart::new();
        for line in self.plot_all_traces(&|sample| sample.u[index]) {
            chart.add_line(line.with_zero_order_hold().with_stroke_width(1.3));
        }
        chart.add_level(input.limits.min);
        chart.add_level(input.limits.max);
        build_figure(&input.signal, chart)
    }

    /// The entry of a [`Variation`] with this `index`, if any controller estimates it.
    fn plot_estimate(&self, index: usize, label: &Signal) -> Option<Figure> {
        let mut chart = Chart::new();
        let mut plotted = Vec::new();
        for (controller, trace) in self.example.study.controllers.iter().zip(&self.example.traces) {
            let estimates = controller.as_program().and_then(|program| {
                program.get_diagnostic_series(Diagnostic::Estimate(index), &trace.samples)
            });
            if let Some(estimates) = estimates {
                let colour = self.results.get_colour(&controller.name);
                chart.add_line(self.create_time_series(estimates, colour));
                plotted.push(trace);
            }
        }
        let trace = find_longest(plotted)?;
        // A range of ±10% keeps the jitter of a good estimate from filling the figure.
        for factor in [0.9, 1.1] {
            chart.include_y(factor * f64::from(trace.samples[0].truth[index]));
        }
        chart.add_line(
            self.plot_reference(trace, &|sample| sample.truth[index]).with_zero_order_hold(),
        );
        Some(build_figure(label, chart))
    }
}

fn find_longest<'a>(traces: impl IntoIterator<Item = &'a Trace>) -> Option<&'a Trace> {
    traces.into_iter().max_by_key(|trace| trace.samples.len())
}

fn build_figure(Signal { name, unit, .. }: &Signal, chart: Chart) -> Figure {
    let caption = if unit.is_empty() { name.clone() } else { format!("{name} ({unit})") };
    Figure { caption, svg: chart.into_svg("time (s)", FIGURE_SIZE) }
}

/// How the plant of `trace` differs from the nominal `plant`, in words.
fn describe_plant(plant: &Plant, trace: &Trace) -> String {
    let sample = &trace.draw;
    let nominal = Variation::nominal(plant);
    let effectiveness_indices = nominal.map(|index, _| index).effectiveness;
    let labels = Variation::create_labels(plant);
    let values = sample.variation.entries().zip(nominal.entries());
    let mut clauses = Vec::new();
    for (index, (label, (value, nominal_value))) in labels.entries().zip(values).enumerate() {
        if value != nominal_value {
            let input = effectiveness_indices.iter().position(|other| *other == index);
            let onset = input.map_or(String::new(), |input| {
                format!(" from {} s", format_significant(sample.fault_time[input]))
            });
            clauses.push(format!("{} is {}{onset}", label.name, format_significant(*value)));
        }
    }
    let noisy = plant.measurements.iter().zip(&sample.noise).filter(|(_, sigma)| **sigma > 0.0);
    let noisy_names: Vec<_> = noisy.map(|(signal, _)| signal.name.as_str()).collect();
    if !noisy_names.is_empty() {
        clauses.push(format!("there is noise on {}", noisy_names.join(", ")));
    }
    if sample.dropout > 0.0 {
        clauses.push(format!("{:.0}% of readings are lost", 100.0 * sample.dropout));
    }
    if clauses.is_empty() { "the plant equals the model".to_owned() } else { clauses.join("; ") }
}
