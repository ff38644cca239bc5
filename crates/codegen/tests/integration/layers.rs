//! Networks from layers, against closed forms in double precision.

use trimtab_codegen::{Activation, Layer, Network};
use trimtab_graph::Compiled;

fn build_identity(size: usize) -> Layer {
    let build_row = |row| (0..size).map(|column| f64::from(row == column)).collect();
    Layer::Dense { weights: (0..size).map(build_row).collect(), bias: vec![0.0; size] }
}

fn assert_layer_maps(layer: &Layer, x: &[f64], expected: &[f64]) {
    let network = Network::from_layers(&[build_identity(x.len()), layer.clone()]).unwrap();
    let function = network.as_function();
    let actual = Compiled::new(function.inputs(), function.outputs()).evaluate(x);
    assert_eq!(actual.len(), expected.len());
    // The least accurate function is `erf`, at 1.5e-7.
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(is_close, "{layer:?}: {actual:?}, not {expected:?}");
}

#[test]
fn activations_match_their_definitions() {
    let softplus = |x: f64| x.exp().ln_1p();
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let gelu_tanh =
        |x: f64| 0.5 * x * (1.0 + (0.797_884_560_8 * (x + 0.044_715 * x.powi(3))).tanh());
    // Each activation, with its values at −1 and 2.
    for (activation, expected) in [
        (Activation::Tanh, [-1.0, 2.0].map(f64::tanh)),
        (Activation::Relu, [0.0, 2.0]),
        (Activation::LeakyRelu { slope: 0.1 }, [-0.1, 2.0]),
        (Activation::Elu { alpha: 3.0, width: 2.0 }, [3.0 * (-0.5_f64).exp_m1(), 2.0]),
        (Activation::Elu { alpha: -2.0, width: -2.0 }, [-2.0 * 0.5_f64.exp_m1(), 2.0]),
        (Activation::Selu, [1.758_099_341 * (-1.0_f64).exp_m1(), 2.101_401_975]),
        (Activation::Sigmoid, [-1.0, 2.0].map(sigmoid)),
        (Activation::Silu, [-1.0, 2.0].map(|x| x * sigmoid(x))),
        // Φ(−1) and Φ(2) of the standard normal distribution.
        (Activation::Gelu, [-0.158_655_254, 2.0 * 0.977_249_868]),
        (Activation::GeluTanh, [-1.0, 2.0].map(gelu_tanh)),
        (Activation::Softplus { beta: 2.0, threshold: 3.0 }, [softplus(-2.0) / 2.0, 2.0]),
        (Activation::Softsign, [-0.5, 2.0 / 3.0]),
        (Activation::Mish, [-1.0, 2.0].map(|x| x * softplus(x).tanh())),
        (Activation::Clamp { min: -0.5, max: 1.5 }, [-0.5, 1.5]),
        (Activation::HardSigmoid { alpha: 0.3, beta: 0.5 }, [0.2, 1.0]),
        (Activation::HardSwish, [-1.0 / 3.0, 5.0 / 3.0]),
    ] {
        assert_layer_maps(&Layer::Activation(activation), &[-1.0, 2.0], &expected);
    }
}

#[test]
fn layers_match_their_definitions() {
    let weights = vec![vec![1.0, 2.0], vec![3.0, 4.0], vec![5.0, 6.0]];
    let dense = Layer::Dense { weights, bias: vec![0.5, 0.0, -0.5] };
    assert_layer_maps(&dense, &[-1.0, 3.0], &[5.5, 9.0, 12.5]);
    assert_layer_maps(&Layer::Prelu { slopes: vec![0.1, 0.2] }, &[-1.0, -3.0], &[-0.1, -0.6]);
    assert_layer_maps(&Layer::Prelu { slopes: vec![0.1] }, &[-1.0, -3.0], &[-0.1, -0.3]);

    let scale = vec![3.0, 6.0];
    let shift = vec![1.0, -1.0];
    // The mean is 1 and the variance is 4, so the divisor is √(4 + 5).
    let layer_norm = Layer::LayerNorm { scale: scale.clone(), shift: shift.clone(), epsilon: 5.0 };
    assert_layer_maps(&layer_norm, &[-1.0, 3.0], &[-1.0, 3.0]);
    let batch_norm = Layer::BatchNorm {
        mean: vec![1.0, 2.0],
        variance: vec![3.0, 8.0],
        scale,
        shift,
        epsilon: 1.0,
    };
    assert_layer_maps(&batch_norm, &[-1.0, 3.0], &[-2.0, 1.0]);
}

#[test]
fn from_layers_rejects_invalid_networks() {
    let diverged = Layer::Dense { weights: vec![vec![f64::NAN]], bias: vec![0.0] };
    for (layers, expected) in [
        (vec![Layer::Activation(Activation::Tanh)], "no dense layer"),
        (vec![build_identity(2), build_identity(3)], "layer 2 does not fit the 2 values"),
        (vec![diverged], "not finite"),
    ] {
        let message = Network::from_layers(&layers).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
