//! Readers of data files.
//!
//! - [`arrays`] reads named matrices from JSON, TOML, MATLAB and NumPy files.
//! - [`table`] reads delimited text, and detects its separator, header, units and decimal mark.
//! - [`log`] reads time series from either kind of file, as evenly sampled segments.
//!
//! The default feature `npz` enables NumPy's `.npz` files, which need a ZIP reader.

pub mod arrays;
pub mod json_lines;
pub mod log;
pub mod table;
