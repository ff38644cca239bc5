//! Backpropagation against finite differences of the losses, written out in double precision.

use fearless_simd::dispatch;
use rand::RngExt;
use trimtab_graph::{Compiled, create_symbols, detect_simd_level};
use trimtab_mdp::CsrMatrix;
use trimtab_mdp::gradient::PolicyClass;
use trimtab_sim::{Interval, Purpose, Seed};

use crate::nn::buffer::{Buffer, TILE, dot, pad_to_line};
use crate::nn::inference::InferenceNetwork;
use crate::nn::network::Network;
use crate::nn::optimiser::{DEFAULT_CHUNK_SIZE, GradientWorkspace, Loss};
use crate::nn::scaling::Scaling;
use crate::nn::squared_error::SquaredError;
use crate::rl::off_policy::ddpg::{self, DdpgActorLoss};
use crate::rl::off_policy::sac::SacActorLoss;
use crate::rl::off_policy::{replay, sampler};
use crate::rl::on_policy::rollout::RecordLayout;
use crate::rl::on_policy::surrogate::{BOUND_PENALTY, PolicyLoss};
use crate::rl::on_policy::trpo::FisherProduct;
use crate::rl::policy::ActionHead;
use crate::{Activation, NeuralClass};

const SCALING: Scaling = Scaling { mean: 0.25, gain: 2.0 };

fn create_network(
    widths: &[usize],
    activation: Activation,
    gain: f32,
    free_parameters: usize,
) -> Network {
    let stream = &mut Seed(widths.len() as u64).create_stream(Purpose::Weights, widths[1] as u64);
    Network::new(widths, activation, gain, &vec![-0.1; free_parameters], stream)
}

fn sample_uniform(count: usize, seed: usize) -> Vec<f32> {
    let mut stream = Seed(seed as u64).create_stream(Purpose::Exploration, 0);
    (0..count).map(|_| stream.random_range(-0.6..0.6)).collect()
}

fn to_f64(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn compile_network(network: &Network) -> Compiled {
    let input = create_symbols(network.input_count());
    Compiled::new(&input, &network.build_expressions(&input))
}

fn log_softmax(logits: &[f64]) -> Vec<f64> {
    let total = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
    logits.iter().map(|logit| logit - total).collect()
}

/// The input, output and free parameter counts of a network, and the gain of its last layer.
struct Shape(usize, usize, usize, f32);

/// Checks the gradient of `loss`. `exact(record, outputs, free_parameters parameters)` is one
/// sample's loss, and `prepare` turns a record of random numbers into a valid one.
fn check_gradient(
    Shape(inputs, outputs, free_parameters, gain): Shape,
    loss: &impl Loss,
    prepare: impl Fn(&mut [f32]),
    exact: impl Fn(&[f64], &[f64], &[f64]) -> f64,
) {
    // Odd widths and counts cover every remainder path of the kernels; 530 samples make two chunks.
    for (hidden, activation, sample_count) in [
        (&[][..], Activation::Tanh, 1),
        (&[64, 64], Activation::Tanh, 70),
        (&[7, 83, 5], Activation::Relu, 37),
        (&[9], Activation::Tanh, 530),
    ] {
        let widths = [&[inputs], hidden, &[outputs]].concat();
        let mut network = create_network(&widths, activation, gain, free_parameters);
        // Without biases, a dead ReLU layer would put the next layer at its non-differentiable
        // point.
        network.parameters.add_scaled(0.02, &sample_uniform(network.free_parameters.start, 0));
        let mut numbers =
            sample_uniform(sample_count * pad_to_line(loss.field_count()), sample_count);
        numbers.chunks_mut(pad_to_line(loss.field_count())).for_each(&prepare);
        let records: Vec<_> = numbers.chunks(pad_to_line(loss.field_count())).collect();
        let gradient =
            GradientWorkspace::new(DEFAULT_CHUNK_SIZE).compute_gradient(&network, &records, loss).1;

        let mean_loss = |network: &Network| {
            let program = compile_network(network);
            let free_parameters = to_f64(network.free_parameters());
            let item = |r: &&[f32]| {
                exact(&to_f64(r), &program.evaluate(&to_f64(&r[..inputs])), &free_parameters)
            };
            records.iter().map(item).sum::<f64>() / sample_count as f64
        };
        let stride = 1 + 2 * (network.parameters.len() / 400);
        for index in
            (0..network.parameters.len()).step_by(stride).chain(network.free_parameters.clone())
        {
            let original = network.parameters[index];
            let [up, down] = [original + 1e-6, original - 1e-6].map(|value| {
                network.parameters[index] = value;
                (f64::from(value), mean_loss(&network))
            });
            network.parameters[index] = original;
            let numeric = (up.1 - down.1) / (up.0 - down.0);
            let actual = f64::from(gradient[index]);
            assert!(
                (actual - numeric).abs() < 2e-5 * (1.0 + numeric.abs()),
                "{widths:?}[{index}]: {actual}, {numeric}"
            );
        }
    }
}

#[test]
fn squared_error_gradient_matches_finite_differences() {
    let loss = SquaredError { first_target: 19, scalings: &[SCALING; 2] };
    check_gradient(
        Shape(19, 2, 0, 0.3),
        &loss,
        |_| {},
        |record, values, _| {
            (0..2).map(|j| 0.5 * (values[j] - 2.0 * (record[19 + j] - 0.25)).powi(2)).sum()
        },
    );
}

fn compute_surrogate(ratio: f64, kl_divergence: f64, record: &[f64], loss: &PolicyLoss) -> f64 {
    let advantage = 2.0 * (record[loss.layout.advantage()] - 0.25);
    let clip = f64::from(loss.clip);
    f64::from(loss.beta) * kl_divergence
        - (ratio * advantage).min(ratio.clamp(1.0 - clip, 1.0 + clip) * advantage)
}

#[test]
fn gaussian_surrogate_gradients_match_finite_differences() {
    let layout = RecordLayout { observation_count: 5, output_count: 3 };
    let head = &ActionHead::Gaussian(vec![Interval { min: -0.0625, max: 0.125 }; 3]);
    for (clip, beta) in [(0.2, 0.0), (f32::INFINITY, 0.75)] {
        let loss = PolicyLoss {
            layout,
            head,
            advantage_scaling: SCALING,
            old_log_deviations: &[-0.25; 3],
            clip,
            beta,
        };
        check_gradient(
            Shape(5, 3, 3, 0.3),
            &loss,
            |_| {},
            |record, means, log_deviations| {
                let density = |a: f64, mean: f64, sigma: f64| {
                    (-0.5 * ((a - mean) / sigma).powi(2)).exp() / sigma
                };
                let mut ratio = 1.0;
                let mut kl_divergence = 0.0;
                let old = (-0.25_f64).exp();
                for j in 0..3 {
                    let action = record[layout.action(j)];
                    let old_mean = record[layout.output(j)];
                    let new = log_deviations[j].exp();
                    ratio *= density(action, means[j], new) / density(action, old_mean, old);
                    kl_divergence += (new / old).ln()
                        + (old * old + (old_mean - means[j]).powi(2)) / (2.0 * new * new)
                        - 0.5;
                }
                let excess: f64 =
                    means.iter().map(|mean| (mean - mean.clamp(-0.0625, 0.125)).powi(2)).sum();
                0.5 * f64::from(BOUND_PENALTY) * excess
                    + compute_surrogate(ratio, kl_divergence, record, &loss)
            },
        );
    }
}

#[test]
fn categorical_surrogate_gradients_match_finite_differences() {
    let layout = RecordLayout { observation_count: 4, output_count: 5 };
    let entries = [0..2, 2..5];
    let head = &ActionHead::Categorical(vec![vec![0.0; 2], vec![0.0; 3]]);
    let prepare = |record: &mut [f32]| {
        for entry in entries.clone() {
            let logs =
                log_softmax(&to_f64(&record[layout.output(entry.start)..layout.output(entry.end)]));
            let chosen = entry.start + (record[0].abs() * 1e3) as usize % entry.len();
            for (j, log) in entry.zip(logs) {
                record[layout.action(j)] = f32::from(j == chosen);
                record[layout.output(j)] = log as f32;
            }
        }
    };
    for (clip, beta) in [(0.2, 0.0), (f32::INFINITY, 0.75)] {
        let loss = PolicyLoss {
            layout,
            head,
            advantage_scaling: SCALING,
            old_log_deviations: &[],
            clip,
            beta,
        };
        check_gradient(Shape(4, 5, 0, 0.3), &loss, prepare, |record, logits, _| {
            let logs = entries.clone().into_iter().flat_map(|entry| log_softmax(&logits[entry]));
            let mut log_ratio = 0.0;
            let mut kl_divergence = 0.0;
            for (j, log) in logs.enumerate() {
                let old = record[layout.output(j)];
                log_ratio += record[layout.action(j)] * (log - old);
                kl_divergence += old.exp() * (old - log);
            }
            compute_surrogate(log_ratio.exp(), kl_divergence, record, &loss)
        });
    }
}

#[test]
fn ddpg_and_sac_actor_gradients_match_finite_differences() {
    let layout = replay::RecordLayout { observation_count: 3, action_count: 2 };
    let critics = [20, 21].map(|width| create_network(&[5, width, 1], Activation::Tanh, 1.0, 0));
    let programs = critics.each_ref().map(compile_network);
    let q = |critic: usize, record: &[f64], action: &[f64]| {
        programs[critic].evaluate(&[&record[..3], action].concat())[0]
    };

    // Large weights activate the saturation penalty.
    check_gradient(
        Shape(3, 2, 0, 8.0),
        &DdpgActorLoss { layout, critic: &critics[0] },
        |_| {},
        |record, z, _| {
            let excess: f64 = z
                .iter()
                .map(|z| (z.abs() - f64::from(ddpg::SATURATION_THRESHOLD)).max(0.0).powi(2))
                .sum();
            0.5 * f64::from(ddpg::BOUND_PENALTY) * excess
                - q(0, record, &[z[0].tanh(), z[1].tanh()])
        },
    );

    let loss = SacActorLoss { layout, critics: &critics.each_ref(), temperature: 0.25 };
    check_gradient(
        Shape(3, 4, 1, 0.3),
        &loss,
        |_| {},
        |record, outputs, free_parameters| {
            let mut action = [0.0; 2];
            let mut log_density = 0.0;
            for j in 0..2 {
                let noise = record[layout.noise() + j];
                let log_deviation = outputs[2 + j];
                action[j] = (outputs[j] + log_deviation.exp() * noise).tanh();
                log_density -= 0.5 * (noise * noise + std::f64::consts::TAU.ln()) + log_deviation;
                log_density -= (1.0 - action[j].powi(2) + f64::from(sampler::SQUASH_EPSILON)).ln();
            }
            // The last term is 0 here, and its derivative is that of the temperature loss.
            0.25 * log_density - q(0, record, &action).min(q(1, record, &action))
                + (free_parameters[0] - f64::from(-0.1_f32)) * (2.0 - log_density)
        },
    );
}

#[test]
fn fisher_product_matches_curvature_of_kl_divergence() {
    let choices = ActionHead::Categorical(vec![vec![0.0; 3]]);
    for (head, free_parameters) in [(&ActionHead::Gaussian(Vec::new()), 3), (&choices, 0)] {
        let network = create_network(&[4, 11, 6, 3], Activation::Tanh, 1.0, free_parameters);
        let numbers = sample_uniform(70 * pad_to_line(4), 0);
        let direction = sample_uniform(network.parameters.len(), 1);
        let records: Vec<_> = numbers.chunks(pad_to_line(4)).collect();
        let product = GradientWorkspace::new(DEFAULT_CHUNK_SIZE)
            .compute_gradient(
                &network,
                &records,
                &FisherProduct { network: &network, head, direction: &direction },
            )
            .1;

        let kl_divergence = |step: f32| {
            let mut perturbed = network.clone();
            perturbed.parameters.add_scaled(step, &direction);
            let programs = [&network, &perturbed].map(compile_network);
            let deviations = [&network, &perturbed].map(|item| to_f64(item.free_parameters()));
            let compute_record_divergence = |record: &&[f32]| {
                let [old, new] =
                    programs.each_ref().map(|item| item.evaluate(&to_f64(&record[..4])));
                let term = |j: usize| match &deviations {
                    [a, b] if free_parameters > 0 => {
                        b[j] - a[j] - 0.5
                            + ((2.0 * a[j]).exp() + (old[j] - new[j]).powi(2))
                                / (2.0 * (2.0 * b[j]).exp())
                    }
                    _ => log_softmax(&old)[j].exp() * (log_softmax(&old)[j] - log_softmax(&new)[j]),
                };
                (0..3).map(term).sum::<f64>()
            };
            records.iter().map(compute_record_divergence).sum::<f64>() / 70.0
        };
        let numeric = (kl_divergence(2e-3) + kl_divergence(-2e-3)) / 4e-6;
        let actual = f64::from(dot(&product, &direction));
        assert!((actual / numeric - 1.0).abs() < 1e-3, "{actual}, {numeric}");
    }
}

#[test]
fn inference_network_matches_f64_program_at_any_batch_size() {
    for widths in [&[3, 2][..], &[19, 64, 33, 3]] {
        let network = create_network(widths, Activation::Relu, 1.0, 0);
        let mut input = Buffer::zero_tile(widths[0]);
        input.copy_from_slice(&sample_uniform(widths[0] * TILE, 0));
        for sample_count in [1, 5, 8, 9] {
            let mut inference = InferenceNetwork::new(&network, sample_count);
            let outputs = dispatch!(detect_simd_level(), simd => {
                inference.forward(simd, &input, sample_count)
            });
            let last = |tile: &[f32]| {
                to_f64(&tile[sample_count - 1..].iter().copied().step_by(TILE).collect::<Vec<_>>())
            };
            let exact = compile_network(&network).evaluate(&last(&input));
            assert!(
                last(outputs).iter().zip(exact).all(|(item, exact)| (item - exact).abs() < 1e-5)
            );
        }
    }
}

#[test]
fn neural_class_jvp_and_vjp_match_finite_differences() {
    let mut class = NeuralClass::new(
        CsrMatrix::dense(&to_f64(&sample_uniform(70 * 3, 0)), 3),
        &[9],
        2,
        Seed(0),
    );
    let states: Vec<_> = (0..70).rev().collect();
    let weights = to_f64(&sample_uniform(140, 1));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let gradient = class.vjp(&states, &weights);
    let direction = to_f64(&sample_uniform(gradient.len(), 2));
    let derivative = dot(&class.jvp(&states, &direction), &weights);
    assert!((derivative - dot(&gradient, &direction)).abs() < 1e-4);
    let [up, down] = [1e-2, -2e-2].map(|step| {
        class.update_parameters(step, &direction);
        dot(&class.compute_logits(&states), &weights)
    });
    assert!((derivative - (up - down) / 2e-2).abs() < 2e-3, "{derivative}");
}
