//! Files of named matrices.

mod matlab;
#[cfg(feature = "npz")]
mod npz;
mod text;

use std::path::Path;

use indexmap::IndexMap;
use trimtab_linear::Matrix;

use trimtab_support::files::read_limited;
use trimtab_support::{Error, Result, Signal};

/// The size limit of a file, before and after decompression.
pub const MAX_FILE_BYTES: u64 = 1 << 28;

/// The value of one name.
#[derive(Clone, Debug)]
pub enum Entry {
    /// A real matrix. A list is read as a column, and a number as a 1×1 matrix.
    Matrix(Matrix),
    /// A three-dimensional array, as the matrices along its first axis.
    Stack(Vec<Matrix>),
    /// A string. An array of strings is joined by line breaks.
    Text(String),
}

/// An unsupported value is stored as a description, which becomes an error only if it is requested.
type Entries = IndexMap<String, Result<Entry, String>>;
/// The entries that are lists of signal names.
type SignalLists = IndexMap<String, Vec<Signal>>;

/// Named values, from a JSON, TOML, `.npz` or `.mat` file or from a program.
#[derive(Clone, Debug)]
pub struct Arrays {
    /// The name of the source in error messages.
    pub origin: String,
    entries: Entries,
    signals: SignalLists,
}

impl Arrays {
    /// An empty collection, which error messages call `origin`.
    pub fn new(origin: &str) -> Self {
        Self { origin: origin.to_owned(), entries: Entries::new(), signals: SignalLists::new() }
    }

    /// Reads a file in the format that its extension names.
    ///
    /// # Errors
    /// If the file cannot be read or parsed. The error's help says how to save it again.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_path(path.as_ref())
    }

    fn load_path(path: &Path) -> Result<Self> {
        const FORMATS_HELP: &str = "give a JSON, TOML, .npz or .mat file";
        let origin = path.display().to_string();
        let build_error = |cause: String, help: &str| {
            Error::input(format!("cannot read {origin}: {cause:.300}"), help)
        };
        let bytes = read_limited(path, MAX_FILE_BYTES)
            .map_err(|error| build_error(error.to_string(), FORMATS_HELP))?;
        let mut signals = SignalLists::new();
        let (entries, help) =
            match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                Some("json") => (
                    text::read_json(&bytes, &mut signals),
                    r#"write an object such as {"A": [[0, 1], [0, 0]]}"#,
                ),
                Some("toml") => (
                    text::read_toml(&bytes, &mut signals),
                    "write keys such as A = [[0, 1], [0, 0]]",
                ),
                #[cfg(feature = "npz")]
                Some("npz") => (
                    npz::read_archive(&bytes).map_err(|error| error.to_string()),
                    "save the arrays with `numpy.savez`",
                ),
                #[cfg(not(feature = "npz"))]
                Some("npz") => (
                    Err("this build has no .npz reader".to_owned()),
                    "enable the Cargo feature `npz`",
                ),
                Some("mat") => (
                    matlab::read_variables(&bytes),
                    "in MATLAB or Octave, load it and `save -v7 FILE A B C`",
                ),
                Some("pkl" | "pickle") => {
                    (Err("Trimtab never reads a pickle".to_owned()), FORMATS_HELP)
                }
                _ => (Err("its file extension is not known".to_owned()), FORMATS_HELP),
            };
        Ok(Self { entries: entries.map_err(|cause| build_error(cause, help))?, origin, signals })
    }

    /// Adds `entry`, and removes all entries whose name equals `name` apart from letter case.
    pub fn set(&mut self, name: &str, entry: Entry) {
        self.remove(name);
        self.insert(name, entry);
    }

    /// Adds `entry`, and keeps entries whose name differs from `name` in letter case.
    pub fn insert(&mut self, name: &str, entry: Entry) {
        self.entries.insert(name.to_owned(), Ok(entry));
    }

    /// Adds an entry that gives an error when it is requested. The message is `name` followed by `cause`.
    pub fn insert_invalid(&mut self, name: &str, cause: &str) {
        self.entries.insert(name.to_owned(), Err(cause.to_owned()));
    }

    /// Adds a list of signal names, such as a model's `inputs`.
    pub fn insert_signals(&mut self, name: &str, signals: Vec<Signal>) {
        self.insert_invalid(name, "is a list of names");
        self.signals.insert(name.to_owned(), signals);
    }

    /// The list of signal names under `name`, in any letter case.
    pub fn get_signals(&self, name: &str) -> Option<&[Signal]> {
        let found = self.signals.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, signals)| &signals[..])
    }

    /// Removes the entries called `name`, in any letter case.
    pub fn remove(&mut self, name: &str) {
        self.entries.retain(|other, _| !other.trim().eq_ignore_ascii_case(name));
    }

    /// Copies each valid entry of `other` with [`set`](Self::set).
    pub fn merge_from(&mut self, other: &Self) {
        for (name, entry) in &other.entries {
            if let Ok(entry) = entry {
                self.set(name, entry.clone());
            }
        }
    }

    /// The names of the entries, in insertion order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(|name| name.trim())
    }

    /// The entry called `name`, preferring the same letter case. `Err` describes an unsupported value.
    pub fn get_entry(&self, name: &str) -> Option<&Result<Entry, String>> {
        let find_ignoring_case =
            || self.entries.iter().find(|(other, _)| other.trim().eq_ignore_ascii_case(name));
        self.entries.get(name).or_else(|| Some(find_ignoring_case()?.1))
    }

    /// The matrix called `name`, or `None` if it is missing or empty, like MATLAB's `[]`.
    ///
    /// # Errors
    /// If the entry is not a real matrix.
    pub fn get_matrix(&self, name: &str) -> Result<Option<Matrix>> {
        let cause = match self.get_entry(name) {
            None => return Ok(None),
            Some(Ok(Entry::Matrix(matrix))) => {
                return Ok((matrix.nrows() * matrix.ncols() > 0).then(|| matrix.clone()));
            }
            Some(Ok(Entry::Text(text))) => &format!("is the text {text:.40?}"),
            Some(Ok(Entry::Stack(_))) => "has three axes",
            Some(Err(cause)) => cause,
        };
        Err(Error::input(
            format!("{}: `{name}` {cause:.200}", self.origin),
            "give it as a real number, a list, or a list of rows",
        ))
    }

    /// The matrix called `name`.
    ///
    /// # Errors
    /// If the entry is missing, empty or not a real matrix. The help lists the existing entries.
    pub fn require_matrix(&self, name: &str) -> Result<Matrix> {
        self.get_matrix(name)?.ok_or_else(|| {
            let describe = |(name, entry): (&String, &Result<Entry, String>)| match entry {
                Err(cause) if cause.contains("object") => format!("{name}, which {cause}"),
                Ok(Entry::Matrix(matrix)) if matrix.nrows() * matrix.ncols() == 0 => {
                    format!("{name}, which is empty")
                }
                _ => name.clone(),
            };
            let names: Vec<_> = self.entries.iter().map(describe).collect();
            Error::input(
                format!("{} has no `{name}`", self.origin),
                format!("it has: {:.300}", names.join(", ")),
            )
        })
    }
}
