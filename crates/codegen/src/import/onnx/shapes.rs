//! The ONNX operators for constants, shapes and rearrangement, which do no arithmetic.

use ndarray::{Axis, concatenate};
use trimtab_graph::{Expr, create_constants};

use super::arithmetic::{create_scalar, list_entries};
use super::node::{NodeCall, resolve_index};
use super::{ImportError, Tensor, count_entries};

impl NodeCall<'_> {
    /// The outputs, or `None` if the operator is not one of this module's.
    pub(super) fn evaluate_shape_operator(&self) -> Result<Option<Vec<Tensor>>, ImportError> {
        let result = match self.node.op_type.as_str() {
            "Identity" => self.get_input(0).cloned(),
            "Dropout" => match self.get_ints("training_mode", 2)? {
                Some(training) if training != [0] => Err("it is in training mode".into()),
                _ => self.get_input(0).cloned(),
            },
            "Constant" => self.evaluate_constant(),
            "ConstantOfShape" => {
                let value = if self.get_attribute("value").is_some() {
                    self.evaluate_constant()?
                } else {
                    create_scalar(0.0)
                };
                expand_tensor(&reshape_tensor(&value, &[])?, &self.get_required_ints("shape", 0)?)
            }
            "Expand" => expand_tensor(self.get_input(0)?, &self.get_required_ints("shape", 1)?),
            "Shape" => {
                let shape = self.get_input(0)?.shape();
                let axes = list_slice_indices(
                    self.get_int("start", 0),
                    self.get_int("end", i64::MAX),
                    1,
                    shape.len(),
                );
                Ok(create_vector(axes.into_iter().map(|axis| shape[axis] as f64)))
            }
            "Flatten" => {
                let x = self.get_input(0)?;
                let axis = self.get_int("axis", 1);
                let split =
                    if axis == x.ndim() as i64 { x.ndim() } else { resolve_index(axis, x.ndim())? };
                reshape_tensor(
                    x,
                    &[x.shape()[..split].iter().product(), x.shape()[split..].iter().product()],
                )
            }
            "Reshape" => self.reshape(),
            "Squeeze" | "Unsqueeze" => self.squeeze(),
            "Transpose" => self.transpose(),
            "Concat" => self.concat(),
            "Gather" => self.gather(),
            "Slice" => self.slice(),
            "Split" => return self.split().map(Some),
            _ => return Ok(None),
        };
        Ok(Some(vec![result?]))
    }

    fn evaluate_constant(&self) -> Result<Tensor, ImportError> {
        let value = self.node.attribute.first().ok_or("it has no value")?;
        match (value.name.as_str(), &value.t) {
            ("value", Some(tensor)) => tensor.decode_tensor(self.directory),
            ("value_float", _) => Ok(create_scalar(value.f.into())),
            ("value_int", _) => Ok(create_scalar(value.i as f64)),
            ("value_floats", _) => Ok(create_vector(value.floats.iter().copied().map(f64::from))),
            ("value_ints", _) => Ok(create_vector(value.ints.iter().map(|value| *value as f64))),
            (other, _) => Err(format!("it holds a `{other:.40}`").into()),
        }
    }

    /// A length of 0 is copied from the input, and one of −1 is inferred from the others.
    fn reshape(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        let requested = self.get_required_ints("shape", 1)?;
        let length = |(axis, length): (usize, &i64)| match length {
            0 if self.get_int("allowzero", 0) == 0 => x.shape().get(axis).copied().unwrap_or(0),
            _ => length.unsigned_abs() as usize,
        };
        let mut shape: Vec<_> = requested.iter().enumerate().map(length).collect();
        if let Some(inferred_axis) = requested.iter().position(|length| *length == -1) {
            shape[inferred_axis] = x.len() / count_entries(&shape)?.max(1);
        }
        reshape_tensor(x, &shape)
    }

    fn squeeze(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        let axes = self.get_ints("axes", 1)?;
        let is_unsqueeze = self.node.op_type == "Unsqueeze";
        let rank = x.ndim() + if is_unsqueeze { axes.as_ref().map_or(0, Vec::len) } else { 0 };
        let axes = axes
            .map(|axes| {
                axes.iter().map(|axis| resolve_index(*axis, rank)).collect::<Result<Vec<_>, _>>()
            })
            .transpose()?;
        let is_listed = |axis: &usize| {
            axes.as_ref().map_or(!is_unsqueeze && x.shape()[*axis] == 1, |axes| axes.contains(axis))
        };
        let mut lengths = x.shape().iter().copied();
        let shape: Vec<_> = match is_unsqueeze {
            true => (0..rank)
                .filter_map(|axis| if is_listed(&axis) { Some(1) } else { lengths.next() })
                .collect(),
            false => {
                (0..rank).filter(|axis| !is_listed(axis)).map(|axis| x.shape()[axis]).collect()
            }
        };
        reshape_tensor(x, &shape)
    }

    fn transpose(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?.clone();
        let Some(order) = self.get_ints("perm", 1)? else { return Ok(x.reversed_axes()) };
        if order.len() != x.ndim() || !(0..x.ndim() as i64).all(|axis| order.contains(&axis)) {
            return Err("its `perm` is not a permutation of the axes".into());
        }
        Ok(x.permuted_axes(order.iter().map(|axis| *axis as usize).collect::<Vec<_>>()))
    }

    fn concat(&self) -> Result<Tensor, ImportError> {
        let rank = self.get_input(0)?.ndim();
        let parts: Vec<_> = self.inputs.iter().flatten().map(|x| x.view()).collect();
        count_entries(&[parts.iter().map(|part| part.len()).sum()])?;
        if parts.iter().any(|part| part.ndim() != rank) {
            return Err("the shapes of its inputs do not fit".into());
        }
        Ok(concatenate(Axis(resolve_index(self.get_int("axis", 0), rank)?), &parts)?)
    }

    fn gather(&self) -> Result<Tensor, ImportError> {
        let x = self.get_input(0)?;
        let axis = resolve_index(self.get_int("axis", 0), x.ndim())?;
        let indices = self
            .get_required_ints("indices", 1)?
            .into_iter()
            .map(|index| resolve_index(index, x.shape()[axis]));
        let shape =
            [&x.shape()[..axis], self.get_input(1)?.shape(), &x.shape()[axis + 1..]].concat();
        count_entries(&shape)?;
        reshape_tensor(&x.select(Axis(axis), &indices.collect::<Result<Vec<_>, _>>()?), &shape)
    }

    fn slice(&self) -> Result<Tensor, ImportError> {
        let starts = self.get_required_ints("starts", 1)?;
        let ends = self.get_required_ints("ends", 2)?;
        let axes = self.get_ints("axes", 3)?.unwrap_or((0..starts.len() as i64).collect());
        let steps = self.get_ints("steps", 4)?.unwrap_or(vec![1; starts.len()]);
        let mut x = self.get_input(0)?.clone();
        for (((start, end), axis), step) in starts.into_iter().zip(ends).zip(axes).zip(steps) {
            let axis = Axis(resolve_index(axis, x.ndim())?);
            x = x.select(axis, &list_slice_indices(start, end, step, x.len_of(axis)));
        }
        Ok(x)
    }

    fn split(&self) -> Result<Vec<Tensor>, ImportError> {
        let x = self.get_input(0)?;
        let part_count = self.node.output.len();
        let axis = Axis(resolve_index(self.get_int("axis", 0), x.ndim())?);
        let lengths =
            self.get_ints("split", 1)?
                .unwrap_or(vec![x.len_of(axis).div_ceil(part_count) as i64; part_count]);
        let mut end = 0_i64;
        let take_part = |length: i64| {
            let start = end;
            end = start.saturating_add(length.max(0));
            x.select(axis, &list_slice_indices(start, end, 1, x.len_of(axis)))
        };
        Ok(lengths.into_iter().map(take_part).collect())
    }
}

fn create_vector(values: impl Iterator<Item = f64>) -> Tensor {
    ndarray::Array1::<Expr>::from(create_constants(&values.collect::<Vec<_>>())).into_dyn()
}

/// The indices of the slice `start:end:step` in `0..count`. Unlike in Python, a `start` below the range becomes 0.
fn list_slice_indices(start: i64, end: i64, step: i64, count: usize) -> Vec<usize> {
    let count = count as i64;
    // A backward slice is clamped to [−1, count − 1] instead of [0, count].
    let shift = i64::from(step < 0);
    let [start, end] = [start, end]
        .map(|index| (if index < 0 { index + count } else { index }).clamp(-shift, count - shift));
    let start = start.max(0).min(count - shift);
    let indices = std::iter::successors(Some(start), |index| index.checked_add(step));
    indices
        .take_while(|index| (end - index).signum() == step.signum() && step != 0)
        .map(|index| index as usize)
        .collect()
}

pub(super) fn reshape_tensor(x: &Tensor, shape: &[usize]) -> Result<Tensor, ImportError> {
    Ok(Tensor::from_shape_vec(shape, list_entries(x))
        .map_err(|_| format!("{:?} cannot become {shape:?}", x.shape()))?)
}

/// The shape that `shapes` broadcast to. The caller checks that each of them is compatible with it.
pub(super) fn broadcast_shapes<'a>(
    shapes: impl Iterator<Item = &'a [usize]>,
) -> Result<Vec<usize>, ImportError> {
    let mut common = Vec::new();
    for shape in shapes {
        common.resize(common.len().max(shape.len()), 1);
        common
            .iter_mut()
            .zip(shape.iter().rev())
            .filter(|(common, _)| **common == 1)
            .for_each(|(common, length)| *common = *length);
    }
    common.reverse();
    count_entries(&common).map(|_| common)
}

fn expand_tensor(x: &Tensor, shape: &[i64]) -> Result<Tensor, ImportError> {
    let shape =
        shape.iter().map(|length| usize::try_from(*length)).collect::<Result<Vec<_>, _>>()?;
    let view = x.broadcast(broadcast_shapes([x.shape(), &shape].into_iter())?);
    Ok(view.ok_or("the shapes of its inputs do not fit")?.to_owned())
}
