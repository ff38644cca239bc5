//! Which entries of a file are a model's keys, and which are a workspace's other variables.

use trimtab_linear::{Lqr, Matrix, Time, symmetric_eigenvalues};

use super::matrices::{expand_weight, fit_rows, fit_shape};
use super::{Arrays, Entry};
use crate::{Error, Result};

/// A workspace may use these names in lower case for something else.
const CASE_SENSITIVE_KEYS: &str = "A B C D E G N Q R S V W Sigma K0 Ts";
const OTHER_KEYS: &str = "QN RN NN pattern edges nodes time dt sample states inputs outputs";
/// Every command uses these.
const PLANT_KEYS: &str = "A E time dt Ts sample";
/// Each group gives one quantity, so an argument replaces all of its group.
const SYNONYMS: [[&str; 2]; 4] = [["S", "N"], ["W", "QN"], ["V", "RN"], ["Ts", "dt"]];
/// `S` solves the Riccati equation if its relative residual is below this, which allows for printed digits.
const RICCATI_TOLERANCE: f64 = 1e-3;

/// Where the entries come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// A `.mat` file.
    Matlab,
    /// An `.npz` file.
    Numpy,
    /// JSON, TOML, or a program.
    Written,
}

/// An entry that has a key's name, but is not read as that key.
#[derive(Clone)]
struct ExcludedEntry {
    key: &'static str,
    reason: String,
    /// If it might be the key after all, a command that uses the key fails with this help.
    remedy: Option<String>,
}

/// What a command must check of a model's keys.
#[derive(Clone, Default)]
pub(super) struct Keys {
    /// The keys that were given as options or keyword arguments.
    arguments: Vec<String>,
    excluded: Vec<ExcludedEntry>,
}

fn find_key(keys: &'static str, name: &str) -> Option<&'static str> {
    keys.split(' ').find(|key| key.eq_ignore_ascii_case(name))
}

fn get_matrix(arrays: &Arrays, key: &str) -> Option<Matrix> {
    arrays.get_matrix(key).ok().flatten()
}

fn has_exact(arrays: &Arrays, name: &str) -> bool {
    arrays.names().any(|other| other == name)
}

/// The names that are no key, or that have the key itself beside them.
pub(super) fn list_unknown_names(arrays: &Arrays) -> Vec<&str> {
    let is_unknown = |name: &&str| {
        let key = find_key(CASE_SENSITIVE_KEYS, name).or(find_key(OTHER_KEYS, name));
        key.is_none_or(|key| key != *name && has_exact(arrays, key))
    };
    arrays.names().filter(is_unknown).collect()
}

impl Keys {
    /// Removes from `arrays` each entry that only has the name of a key.
    pub(super) fn exclude_strays(arrays: &mut Arrays, format: Format) -> Self {
        let mut keys = Self::default();
        keys.exclude_lower_case(arrays, format);
        if let Some(a) = get_matrix(arrays, "A") {
            let b = get_matrix(arrays, "B").and_then(|b| fit_rows("B", b, a.nrows()).ok());
            keys.exclude_by_shape(arrays, a.nrows(), b.as_ref().map(Matrix::ncols));
            b.into_iter().for_each(|b| keys.exclude_riccati_solution(arrays, &a, &b, format));
        }
        keys
    }

    /// Replaces entries of `arrays` by `arguments`.
    pub(super) fn apply_arguments(
        &mut self,
        arrays: &mut Arrays,
        arguments: &Arrays,
    ) -> Result<()> {
        self.arguments = arguments.names().map(str::to_owned).collect();
        let mut replaced: Vec<_> = arguments.names().collect();
        for [first, second] in SYNONYMS {
            match [first, second].map(|key| self.is_argument(key)) {
                [true, true] => {
                    let message = format!("`{first}` and `{second}` give the same quantity");
                    return Err(Error::input(message, "give one of them"));
                }
                [false, false] => {}
                _ => replaced.extend([first, second]),
            }
        }
        for key in replaced {
            arrays.remove(key);
            self.excluded.retain(|entry| !entry.key.eq_ignore_ascii_case(key));
        }
        arrays.merge_from(arguments);
        Ok(())
    }

    pub(super) fn is_argument(&self, key: &str) -> bool {
        self.arguments.iter().any(|name| name.eq_ignore_ascii_case(key))
    }

    pub(super) fn is_excluded(&self, key: &str) -> bool {
        self.excluded.iter().any(|entry| entry.key == key)
    }

    /// Checks that `consumer` uses every argument, and that none of the keys it uses is ambiguous.
    /// `used` lists those keys, with spaces between them. Returns notes on the excluded entries.
    pub(super) fn check_usage(&self, consumer: &str, used: &str) -> Result<Vec<String>> {
        let used = format!("{used} {PLANT_KEYS}");
        let is_used =
            |name: &str| used.split_whitespace().any(|key| key.eq_ignore_ascii_case(name));
        if let Some(unused) = self.arguments.iter().find(|name| !is_used(name)) {
            let keys = used.split_whitespace().collect::<Vec<_>>().join(", ");
            return Err(Error::input(
                format!("{consumer} does not use `{unused}`"),
                format!("leave it out; with these settings the keys are {keys}"),
            ));
        }
        let to_note = |entry: &ExcludedEntry| match &entry.remedy {
            Some(remedy) => Err(Error::input(&entry.reason, remedy)),
            None => Ok(format!("{}, so it is not used", entry.reason)),
        };
        self.excluded.iter().filter(|entry| is_used(entry.key)).map(to_note).collect()
    }

    fn exclude(
        &mut self,
        arrays: &mut Arrays,
        key: &'static str,
        reason: String,
        remedy: Option<String>,
    ) {
        arrays.remove(key);
        self.excluded.push(ExcludedEntry { key, reason, remedy });
    }

    /// Beside a capital `A`, `r` may be a radius and `d` a distance.
    fn exclude_lower_case(&mut self, arrays: &mut Arrays, format: Format) {
        let is_lower_case =
            |key: &str| has_exact(arrays, &key.to_lowercase()) && !has_exact(arrays, key);
        let is_accepted = |key: &str| match key {
            "A" | "B" => true,
            "C" | "D" | "E" => is_lower_case("A") || is_lower_case("B"),
            _ => is_lower_case("A") && !has_exact(arrays, "Q") && !has_exact(arrays, "R"),
        };
        let keys = CASE_SENSITIVE_KEYS.split(' ');
        let ambiguous_keys: Vec<_> =
            keys.filter(|key| is_lower_case(key) && !is_accepted(key)).collect();
        for key in ambiguous_keys {
            let name = key.to_lowercase();
            let is_scalar = get_matrix(arrays, key).is_none_or(|value| value.shape() == (1, 1));
            // MATLAB's names are case-sensitive, but a single output is often written `c`.
            let is_certain =
                format == Format::Matlab && has_exact(arrays, "A") && (key != "C" || is_scalar);
            let remedy = format!("rename it `{key}` if it is that matrix, or else remove it");
            let reason =
                format!("`{name}` is in lower case among capitals, and may not be `{key}`");
            self.exclude(arrays, key, reason, (!is_certain).then_some(remedy));
        }
    }

    /// `N`, `G` and `E` are common names of counts, transfer functions and eigenvalues.
    fn exclude_by_shape(&mut self, arrays: &mut Arrays, n: usize, input_count: Option<usize>) {
        // Files for model reduction keep the Gramians' factors under these names.
        for key in ["R", "S"] {
            let is_square = get_matrix(arrays, key).is_some_and(|value| value.shape() == (n, n));
            if is_square && arrays.get_entry("hsv").is_some() && arrays.get_entry("Q").is_none() {
                let reason = format!("`{key}` comes with Hankel singular values");
                self.exclude(arrays, key, reason, None);
            }
        }
        for (key, meaning) in [("N", "a cross term"), ("G", "a noise input"), ("E", "`A`")] {
            let fits = |value: Matrix| match (key, input_count) {
                ("E", _) => value.shape() == (n, n),
                ("N", Some(m)) => fit_shape(key, value, (n, m)).is_ok(),
                _ => fit_rows(key, value, n).is_ok(),
            };
            if arrays.get_entry(key).is_some() && !get_matrix(arrays, key).is_some_and(fits) {
                let reason = format!("`{key}` does not have the shape of {meaning}");
                self.exclude(arrays, key, reason, None);
            }
        }
        if get_matrix(arrays, "N")
            .is_some_and(|value| value.shape() == (1, 1) && value[(0, 0)] != 0.0)
        {
            let reason = "the scalar `N` may be a cross term or a count".to_owned();
            let remedy = "give a cross term as the argument `N` or the key `S`, or else remove it";
            self.exclude(arrays, "N", reason, Some(remedy.to_owned()));
        }
    }

    /// `[K, S] = lqr(A, B, Q, R)` leaves the Riccati solution under the name of the cross term.
    fn exclude_riccati_solution(
        &mut self,
        arrays: &mut Arrays,
        a: &Matrix,
        b: &Matrix,
        format: Format,
    ) {
        let (n, m) = b.shape();
        let is_candidate =
            |s: &Matrix| s.shape() == (n, n) && s.norm_max() > 0.0 && is_semidefinite(s);
        let Some(s) = get_matrix(arrays, "S").filter(is_candidate) else { return };
        let get_weight = |key, size| {
            let given = get_matrix(arrays, key).unwrap_or(Matrix::identity(1, 1));
            expand_weight(key, &given, size).ok()
        };
        let weights = get_weight("Q", n).zip(get_weight("R", m));
        let cross_term =
            get_matrix(arrays, "N").and_then(|value| fit_shape("N", value, (n, m)).ok());
        let is_solution = weights.as_ref().is_some_and(|(q, r)| {
            [Time::Continuous, Time::Discrete].into_iter().any(|time| {
                let lqr = Lqr::new(time, a.clone(), b.clone(), q.clone(), r.clone());
                Lqr { s: cross_term.clone(), ..lqr }.compute_residual(&s) < RICCATI_TOLERANCE
            })
        });
        if n != m || is_solution {
            let reason = "`S` is a solution of a Riccati equation, and no cross term".to_owned();
            return self.exclude(arrays, "S", reason, None);
        }
        let is_convex = weights.is_none_or(|(q, r)| {
            is_semidefinite(&Matrix::from_fn(2 * n, 2 * n, |i, j| {
                [&q, &s, &s, &r][2 * (i / n) + j / n][(i % n, j % n)]
            }))
        });
        let has_gain = matches!(arrays.get_entry("K"), Some(Ok(Entry::Matrix(_))));
        if format != Format::Written || has_gain || !is_convex {
            let reason = "`S` may be a cross term, or the Riccati solution of an earlier design";
            let remedy = "name a cross term `N`, or give it as an argument; or else remove it";
            self.exclude(arrays, "S", reason.to_owned(), Some(remedy.to_owned()));
        }
    }
}

/// Whether it is symmetric and positive semidefinite, to within printed digits.
fn is_semidefinite(matrix: &Matrix) -> bool {
    let tolerance = 1e-4 * matrix.norm_max();
    (matrix - matrix.transpose()).norm_max() <= tolerance
        && symmetric_eigenvalues(matrix).is_ok_and(|values| values[0] >= -tolerance)
}
