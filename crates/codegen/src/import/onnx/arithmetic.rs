//! The ONNX operators that do arithmetic.

use ndarray::{Axis, Ix2, arr0};
use trimtab_graph::{Expr, Unary, apply_dense, dot};

use super::node::{NodeCall, resolve_index};
use super::shapes::{broadcast_shapes, reshape_tensor};
use super::{ImportError, Tensor, count_entries};
use crate::import::Activation;
use crate::import::activation::{
    SELU_ALPHA, SELU_SCALE, elu, erf, leaky_relu, softplus, standardise,
};
use crate::onnx_proto::{BOOL, DOUBLE, FLOAT, INT32, INT64};

impl NodeCall<'_> {
    /// The output, or `None` if the operator is not one of this module's.
    pub(super) fn evaluate_arithmetic(&self) -> Result<Option<Tensor>, ImportError> {
        if let Some(activation) = self.get_activation() {
            return self.map_entries(&|x| activation.apply(x)).map(Some);
        }
        let op_type = self.node.op_type.as_str();
        if let Some(function) = get_unary_function(op_type) {
            return Ok(Some(self.get_input(0)?.map(function)));
        }
        if let Some(function) = get_binary_function(op_type, self.has_integer_outputs) {
            return map_broadcast(&self.get_inputs(2)?, &|x| function(x[0], x[1])).map(Some);
        }
        let result = match op_type {
            "Selu" => {
                let alpha = self.get_float("alpha", SELU_ALPHA);
                let scale = self.get_float("gamma", SELU_SCALE);
                self.map_entries(&|x| elu(x, scale, alpha, 1.0))
            }
            "Pow" => self.power(),
            "Sum" => self.fold_inputs(|a, b| a + b),
            "Min" => self.fold_inputs(|a, b| a.min(b)),
            "Max" => self.fold_inputs(|a, b| a.max(b)),
            "Where" => map_broadcast(&self.get_inputs(3)?, &|x| x[0].select(x[1], x[2])),
            "Clip" => self.clip(),
            "Cast" => self.cast(),
            "Gemm" => self.gemm(),
            "MatMul" => self.mat_mul(),
            "CumSum" => self.cumulative_sum(),
            "ReduceSum" | "ReduceMean" => self.reduce(),
            "LayerNormalization" => self.layer_norm(),
            "BatchNormalization" => self.batch_norm(),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    /// The first `count` inputs, all of which are required.
    fn get_inputs(&self, count: usize) -> Result<Vec<&Tensor>, ImportError> {
        (0..count).map(|index| self.get_input(index)).collect()
    }

    /// Applies `function` to the flattened first input, and restores the shape.
    fn map_entries(&self, function: &dyn Fn(&[Expr]) -> Vec<Expr>) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        Ok(Tensor::from_shape_vec(x.shape(), function(&list_entries(x)))?)
    }

    /// Folds all inputs with `function`, elementwise.
    fn fold_inputs(&self, function: BinaryFunction) -> Result<Tensor, ImportError> {
        map_broadcast(&self.get_inputs(self.inputs.len().max(1))?, &|x| {
            x[1..].iter().fold(x[0].clone(), |accumulated, x| function(&accumulated, x))
        })
    }

    fn get_activation(&self) -> Option<Activation> {
        let alpha = |default: f64| self.get_float("alpha", default);
        Some(match self.node.op_type.as_str() {
            "Tanh" => Activation::Tanh,
            "Relu" => Activation::Relu,
            "LeakyRelu" => Activation::LeakyRelu { slope: alpha(0.01) },
            "Elu" => Activation::Elu { alpha: alpha(1.0), width: 1.0 },
            "Celu" => Activation::Elu { alpha: alpha(1.0), width: alpha(1.0) },
            "Sigmoid" => Activation::Sigmoid,
            "Swish" if alpha(1.0) == 1.0 => Activation::Silu,
            "Gelu"
                if self.get_attribute("approximate").is_some_and(|method| method.s == b"tanh") =>
            {
                Activation::GeluTanh
            }
            "Gelu" => Activation::Gelu,
            "Softsign" => Activation::Softsign,
            "Mish" => Activation::Mish,
            "HardSigmoid" => {
                Activation::HardSigmoid { alpha: alpha(0.2), beta: self.get_float("beta", 0.5) }
            }
            "HardSwish" => Activation::HardSwish,
            _ => return None,
        })
    }

    fn clip(&self) -> Result<Tensor, ImportError> {
        let default_min = create_scalar(self.get_float("min", f64::NEG_INFINITY));
        let default_max = create_scalar(self.get_float("max", f64::INFINITY));
        let min = self.get_optional_input(1).unwrap_or(&default_min);
        let max = self.get_optional_input(2).unwrap_or(&default_max);
        map_broadcast(&[self.get_input(0)?, min, max], &|x| x[0].clamp(x[1], x[2]))
    }

    /// `aᵇ` with a variable exponent is `exp(b·ln a)`, which requires a positive base.
    fn power(&self) -> Result<Tensor, ImportError> {
        let bases = self.get_input(0)?;
        let exponents = self.get_input(1)?;
        let is_positive = |base: &Expr| base.as_constant().is_some_and(|base| base > 0.0);
        if !exponents.iter().all(|exponent| exponent.as_constant().is_some())
            && !bases.iter().all(is_positive)
        {
            return Err("its exponent varies, and its base is not a fixed positive number".into());
        }
        let result = map_broadcast(&[bases, exponents], &|x| x[0].pow(x[1]))?;
        Ok(if self.has_integer_outputs { result.map(truncate) } else { result })
    }

    fn cast(&self) -> Result<Tensor, ImportError> {
        let data_type = self.get_int("to", 0);
        match i32::try_from(data_type).unwrap_or_default() {
            FLOAT | DOUBLE => self.get_input(0).cloned(),
            INT32 | INT64 => Ok(self.get_input(0)?.map(truncate)),
            BOOL => Ok(self.get_input(0)?.map(|x| x.sign().abs())),
            _ => Err(format!("it casts to data type {data_type}").into()),
        }
    }

    /// `alpha·A·B + beta·C`.
    fn gemm(&self) -> Result<Tensor, ImportError> {
        let get_factor = |index: usize, transposed: &str| {
            self.get_input(index).map(|x| {
                if self.get_int(transposed, 0) != 0 { x.t().to_owned() } else { x.clone() }
            })
        };
        let a = get_factor(0, "transA")?;
        let b = get_factor(1, "transB")?.map(|b| b * self.get_float("alpha", 1.0));
        let c = self
            .get_optional_input(2)
            .map_or(create_scalar(0.0), |c| c.map(|c| c * self.get_float("beta", 1.0)));
        multiply_add(&a, &b, &c)
    }

    fn mat_mul(&self) -> Result<Tensor, ImportError> {
        let a = self.get_input(0)?;
        let b = self.get_input(1)?;
        let (inner, outer) = a.shape().split_last().ok_or("a factor is a scalar")?;
        let columns = b.shape().get(1..).unwrap_or_default();
        if b.ndim() > 2 {
            return Err("a stack of matrices as the second factor is not supported".into());
        }
        if b.shape().first() != Some(inner) {
            return Err(format!("the shapes {:?} and {:?} do not fit", a.shape(), b.shape()).into());
        }
        let rows = reshape_tensor(a, &[outer.iter().product(), *inner])?;
        let result = multiply_add(
            &rows,
            &reshape_tensor(b, &[*inner, columns.iter().product()])?,
            &create_scalar(0.0),
        )?;
        reshape_tensor(&result, &[outer, columns].concat())
    }

    /// Inclusive running sums in ascending order, which Trimtab's ONNX export uses for matrix products.
    fn cumulative_sum(&self) -> Result<Tensor, ImportError> {
        if self.get_int("exclusive", 0) != 0 || self.get_int("reverse", 0) != 0 {
            return Err("`exclusive` and `reverse` are not supported".into());
        }
        let mut x = self.get_input(0)?.clone();
        let [axis] = self.get_required_ints("axis", 1)?[..] else {
            return Err("its `axis` is not a single integer".into());
        };
        let axis = Axis(resolve_index(axis, x.ndim())?);
        x.accumulate_axis_inplace(axis, |previous, current| *current = previous + &*current);
        Ok(x)
    }

    fn reduce(&self) -> Result<Tensor, ImportError> {
        if self.has_integer_outputs && self.node.op_type == "ReduceMean" {
            return Err("a mean of integers is not supported".into());
        }
        let mut x = self.get_input(0)?.clone();
        let mut axes = self.get_ints("axes", 1)?.unwrap_or_default();
        if axes.is_empty() && self.get_int("noop_with_empty_axes", 0) == 0 {
            axes = (0..x.ndim() as i64).collect();
        }
        let axes = axes
            .iter()
            .map(|axis| resolve_index(*axis, x.ndim()))
            .collect::<Result<Vec<_>, _>>()?;
        for axis in (0..x.ndim()).rev().filter(|axis| axes.contains(axis)).map(Axis) {
            let divisor =
                if self.node.op_type == "ReduceMean" { x.len_of(axis) as f64 } else { 1.0 };
            x = x.map_axis(axis, |lane| lane.iter().cloned().sum::<Expr>().divide_exactly(divisor));
            if self.get_int("keepdims", 1) != 0 {
                x.insert_axis_inplace(axis);
            }
        }
        Ok(x)
    }

    fn layer_norm(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        let zero = create_scalar(0.0);
        let group_len: usize =
            x.shape()[resolve_index(self.get_int("axis", -1), x.ndim())?..].iter().product();
        let groups = list_entries(x)
            .chunks(group_len.max(1))
            .flat_map(|x| standardise(x, self.get_float("epsilon", 1e-5)))
            .collect();
        let standardised = Tensor::from_shape_vec(x.shape(), groups)?;
        map_broadcast(
            &[&standardised, self.get_input(1)?, self.get_optional_input(2).unwrap_or(&zero)],
            &|x| x[0] * x[1] + x[2],
        )
    }

    fn batch_norm(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        let epsilon = self.get_float("epsilon", 1e-5);
        if x.ndim() != 2 || self.get_int("training_mode", 0) != 0 || self.node.output.len() > 1 {
            return Err("it must be in evaluation mode, on a batch of vectors".into());
        }
        // The inputs are x, scale, bias, mean and variance.
        map_broadcast(&self.get_inputs(5)?, &|x| {
            (x[0] - x[3]) / (x[4] + epsilon).sqrt() * x[1] + x[2]
        })
    }
}

type BinaryFunction = fn(&Expr, &Expr) -> Expr;

fn get_unary_function(op_type: &str) -> Option<fn(&Expr) -> Expr> {
    Some(match op_type {
        "Neg" => |x| -x,
        "Abs" => Expr::abs,
        "Sign" => Expr::sign,
        "Floor" => Expr::floor,
        "Sqrt" => Expr::sqrt,
        "Reciprocal" => |x| 1.0 / x,
        "Exp" => Expr::exp,
        "Log" => Expr::ln,
        "Sin" => Expr::sin,
        "Cos" => Expr::cos,
        "Erf" => erf,
        "Softplus" => softplus,
        "Not" => Expr::not,
        _ => return None,
    })
}

fn get_binary_function(op_type: &str, has_integer_outputs: bool) -> Option<BinaryFunction> {
    Some(match op_type {
        "Add" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| a * b,
        "Div" if has_integer_outputs => |a, b| truncate(&a.divide_exactly(b)),
        "Div" => |a, b| a.divide_exactly(b),
        "And" => |a, b| a.and(b),
        "Or" => |a, b| a.or(b),
        "PRelu" => leaky_relu,
        "Less" => |a, b| a.less(b),
        "LessOrEqual" => |a, b| a.at_most(b),
        "Greater" => |a, b| b.less(a),
        "GreaterOrEqual" => |a, b| b.at_most(a),
        "Equal" => |a, b| a.at_most(b).and(b.at_most(a)),
        _ => return None,
    })
}

/// Rounds towards zero.
fn truncate(x: &Expr) -> Expr {
    x.sign() * x.abs().floor()
}

pub(super) fn create_scalar(value: f64) -> Tensor {
    arr0(value.into()).into_dyn()
}

pub(super) fn list_entries(tensor: &Tensor) -> Vec<Expr> {
    tensor.iter().cloned().collect()
}

/// `function` of the tensors' entries, broadcast against each other.
fn map_broadcast(
    tensors: &[&Tensor],
    function: &dyn Fn(&[&Expr]) -> Expr,
) -> Result<Tensor, ImportError> {
    let shape = broadcast_shapes(tensors.iter().map(|tensor| tensor.shape()))?;
    let views = tensors
        .iter()
        .map(|tensor| tensor.broadcast(&shape[..]).ok_or("the shapes of its inputs do not fit"));
    let views = views.collect::<Result<Vec<_>, _>>()?;
    Ok(Tensor::from_shape_fn(shape, |index| {
        function(&views.iter().map(|view| &view[&index]).collect::<Vec<_>>())
    }))
}

/// `A·B + C`. A variable row times a constant matrix becomes a dense layer.
fn multiply_add(a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Tensor, ImportError> {
    let [Ok(a), Ok(b)] = [a, b].map(|factor| factor.view().into_dimensionality::<Ix2>()) else {
        return Err("its factors must have two axes each".into());
    };
    let shape = [a.nrows(), b.ncols()];
    let c = c
        .broadcast(shape)
        .filter(|_| a.ncols() == b.nrows())
        .ok_or("the shapes of its inputs do not fit")?;
    count_entries(&[a.nrows(), a.ncols(), b.ncols()])?;
    let get_constants = |values: &mut dyn Iterator<Item = &Expr>| {
        values.map(Expr::as_constant).collect::<Option<Vec<_>>>()
    };
    let weights = get_constants(&mut b.iter());
    let mut results = Vec::new();
    for (row, terms) in a.rows().into_iter().zip(c.rows()) {
        let x = row.to_vec();
        match (&weights, get_constants(&mut terms.iter()), get_constants(&mut x.iter())) {
            (Some(weights), Some(bias), None) => results.extend(apply_dense(
                &x,
                |o, i| weights[i * shape[1] + o],
                &bias,
                Unary::Copy,
            )),
            _ => results.extend(
                b.columns()
                    .into_iter()
                    .zip(terms)
                    .map(|(column, term)| dot(&x, &column.to_vec()) + term),
            ),
        }
    }
    Ok(Tensor::from_shape_vec(&shape[..], results)?)
}
