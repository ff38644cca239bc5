//! Conversion between NumPy arrays and the library's matrices, named arrays and logs.

use std::path::PathBuf;

use numpy::ndarray::{Array2, ArrayView2};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use trimtab::Signal;
use trimtab::identify::Source;
use trimtab::linear::algebra::Matrix;
use trimtab::linear::{Arrays, Entry};

/// A matrix that Python passes in.
pub(crate) type MatrixArgument<'py> = PyReadonlyArray2<'py, f64>;
/// A matrix that is returned to Python.
pub(crate) type MatrixResult<'py> = Bound<'py, PyArray2<f64>>;
/// The names and the values of the entries of [`Arrays`].
pub(crate) type NamedEntries<'py> = Vec<(String, EntryArgument<'py>)>;

/// One entry of [`Arrays`], as Python passes it in.
#[derive(FromPyObject)]
pub(crate) enum EntryArgument<'py> {
    Text(String),
    Matrix(MatrixArgument<'py>),
    Stack(PyReadonlyArray3<'py, f64>),
    /// The name and the unit of each signal, and whether it is an angle.
    Signals(Vec<(String, String, bool)>),
    /// The reason why the value is not a matrix. It is an error only if the entry is used.
    Invalid((String,)),
}

/// A log, as Python passes it in.
#[derive(FromPyObject)]
pub(crate) enum LogArgument<'py> {
    File(PathBuf),
    Columns(NamedEntries<'py>),
}

impl LogArgument<'_> {
    pub(crate) fn into_source(self) -> Source {
        match self {
            Self::File(path) => Source::File(path),
            Self::Columns(entries) => Source::Arrays(to_arrays("the log", entries)),
        }
    }
}

fn copy_view(view: ArrayView2<f64>) -> Matrix {
    Matrix::from_fn(view.nrows(), view.ncols(), |row, column| view[(row, column)])
}

pub(crate) fn to_matrix(array: &MatrixArgument) -> Matrix {
    copy_view(array.as_array())
}

pub(crate) fn to_numpy<'py>(py: Python<'py>, matrix: &Matrix) -> MatrixResult<'py> {
    Array2::from_shape_fn(matrix.shape(), |index| matrix[index]).into_pyarray(py)
}

/// `origin` is what error messages call the entries.
pub(crate) fn to_arrays(origin: &str, entries: NamedEntries) -> Arrays {
    let mut arrays = Arrays::new(origin);
    for (name, entry) in entries {
        match entry {
            EntryArgument::Text(text) => arrays.insert(&name, Entry::Text(text)),
            EntryArgument::Matrix(array) => arrays.insert(&name, Entry::Matrix(to_matrix(&array))),
            EntryArgument::Stack(array) => {
                let matrices = array.as_array().outer_iter().map(copy_view).collect();
                arrays.insert(&name, Entry::Stack(matrices));
            }
            EntryArgument::Signals(labels) => {
                let to_signal = |(name, unit, angle)| Signal { name, unit, angle };
                arrays.insert_signals(&name, labels.into_iter().map(to_signal).collect());
            }
            EntryArgument::Invalid((cause,)) => arrays.insert_invalid(&name, &cause),
        }
    }
    arrays
}
