//! Decoding of tensors from the model file or from a side file (ONNX's external data).

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use super::{ImportError, Tensor, count_entries};
use crate::onnx_proto::{BOOL, DOUBLE, EXTERNAL_LOCATION, FLOAT, INT32, INT64, TensorProto};

impl TensorProto {
    /// The tensor as constant expressions. A side file is looked up in `directory`.
    pub(super) fn decode_tensor(&self, directory: &Path) -> Result<Tensor, ImportError> {
        let shape = self
            .dims
            .iter()
            .map(|length| usize::try_from(*length))
            .collect::<Result<Vec<_>, _>>()?;
        let count = count_entries(&shape)?;
        macro_rules! decode_as {
            ($number:ty, $field:ident) => {{
                let bytes = self.read_raw_data(directory, count * size_of::<$number>())?;
                let raw =
                    bytes.as_chunks().0.iter().map(|bytes| <$number>::from_le_bytes(*bytes) as f64);
                raw.chain(self.$field.iter().map(|value| *value as f64)).collect::<Vec<_>>()
            }};
        }
        let values = match self.data_type {
            FLOAT => decode_as!(f32, float_data),
            DOUBLE => decode_as!(f64, double_data),
            INT32 => decode_as!(i32, int32_data),
            INT64 => decode_as!(i64, int64_data),
            BOOL => decode_as!(u8, int32_data),
            other => {
                let cause = format!("the tensor `{:.60}` has data type {other}", self.name);
                return Err(ImportError {
                    cause,
                    help: "export the policy in float32, without quantisation",
                });
            }
        };
        if values.len() != count || values.iter().any(|value| value.is_nan()) {
            return Err(
                format!("the tensor `{:.60}` is incomplete, or holds a NaN", self.name).into()
            );
        }
        Ok(Tensor::from_shape_vec(shape, trimtab_graph::create_constants(&values))?)
    }

    fn read_raw_data(&self, directory: &Path, length: usize) -> Result<Vec<u8>, ImportError> {
        if self.data_location != EXTERNAL_LOCATION {
            return Ok(self.raw_data.clone());
        }
        let get_property = |key: &str| {
            self.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
        };
        let location = Path::new(get_property("location").ok_or("a tensor names no side file")?);
        let offset = get_property("offset").map_or(Ok(0), |offset| offset.parse())?;
        let read = || {
            // A model must not be able to copy other files into a controller.
            if !location
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                return Err(io::Error::other("it lies outside the model's directory"));
            }
            let mut file = File::open(directory.join(location))?;
            let mut bytes = vec![0; length];
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::other("it is truncated"),
                _ => error,
            })
        };
        read().map_err(|error| ImportError {
            cause: format!("its weights are in the side file {}: {error}", location.display()),
            help: "keep that file beside the model, under that name, or export with `external_data=False`",
        })
    }
}
