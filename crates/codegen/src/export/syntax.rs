//! The syntax that differs between the C and the Rust of a program.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    C,
    Rust,
}

impl Language {
    fn choose<T>(self, c: T, rust: T) -> T {
        if self == Self::C { c } else { rust }
    }

    /// The shortest decimal that parses to `value`. C has no portable literal for infinity or NaN.
    pub(super) fn format_float(self, value: f32) -> String {
        match value.is_finite() {
            true => format!("{value:?}{}", self.choose("f", "")),
            false => format!(
                "{}({})",
                self.choose("from_bits", "f32::from_bits"),
                self.format_word(value.to_bits())
            ),
        }
    }

    fn format_word(self, word: u32) -> String {
        format!("{word:#010x}{}", self.choose("u", ""))
    }

    pub(super) fn format_float_table(self, name: &str, values: &[f32]) -> String {
        let len = values.len();
        if self == Self::C && !values.iter().all(|value| value.is_finite()) {
            // A static initialiser cannot call `from_bits`.
            let rows = format_rows(values, |value| self.format_word(value.to_bits()));
            return format!(
                "static const union {{ uint32_t bits[{len}]; float numbers[{len}]; }} {name}_WORDS = {{{{\n{rows}}}}};\n\
                 #define {name} {name}_WORDS.numbers"
            );
        }
        self.declare_table(
            name,
            self.choose("float", "f32"),
            len,
            &format_rows(values, |value| self.format_float(value)),
        )
    }

    pub(super) fn format_word_table(self, name: &str, words: &[u32]) -> String {
        let rows = format_rows(words, |word| self.format_word(word));
        self.declare_table(name, self.choose("uint32_t", "u32"), words.len(), &rows)
    }

    fn declare_table(self, name: &str, element_type: &str, len: usize, rows: &str) -> String {
        self.choose(
            format!("static const {element_type} {name}[{len}] = {{\n{rows}}};"),
            format!("static {name}: [{element_type}; {len}] = [\n{rows}];"),
        )
    }

    /// A statement that adds these registers to `checksum`, which is present only in the self-test.
    pub(super) fn format_checksum_update(self, Range { start, end }: Range<usize>) -> String {
        self.choose(
            format!("if (checksum) add_to_checksum(checksum, m + {start}, {});", end - start),
            format!("if let Some(checksum) = checksum {{ add_to_checksum(checksum, &m[{start}..{end}]); }}"),
        )
    }

    /// Opens `advance`, a function of the register array `m` and of the self-test's optional `checksum`.
    pub(super) fn open_advance(self) -> &'static str {
        self.choose(
            "NOINLINE static void advance(float *m, uint32_t *checksum) {\n    (void)checksum;",
            "#[inline(never)]\n#[allow(unused_variables)]\nfn advance(m: &mut Memory, checksum: &mut Option<u32>) {",
        )
    }

    pub(super) fn format_conditional(
        self,
        condition: &str,
        if_true: &str,
        if_false: &str,
    ) -> String {
        self.choose(
            format!("{condition} ? {if_true} : {if_false}"),
            format!("if {condition} {{ {if_true} }} else {{ {if_false} }}"),
        )
    }

    /// Opens a loop of `index` over `start..end`.
    pub(super) fn open_loop(self, index: &str, start: &str, end: &str) -> String {
        self.choose(
            format!("for (int32_t {index} = {start}; {index} < {end}; {index}++) {{"),
            format!("for {index} in {start}..{end} {{"),
        )
    }

    pub(super) fn declare_accumulator(self, name: &str) -> String {
        self.choose(format!("float {name} = 0.0f;"), format!("let mut {name} = 0.0;"))
    }

    /// Opens a function of the register array `m`, which is never inlined.
    pub(super) fn open_function(self, name: &str) -> String {
        self.choose(
            format!("NOINLINE static void {name}(float *RESTRICT m) {{"),
            format!("#[inline(never)]\nfn {name}(m: &mut Memory) {{"),
        )
    }
}

fn format_rows<T: Copy>(values: &[T], format_value: impl Fn(T) -> String) -> String {
    let format_row = |row: &[T]| {
        let entries: Vec<_> = row.iter().map(|value| format_value(*value)).collect();
        format!("    {},\n", entries.join(", "))
    };
    values.chunks(8).map(format_row).collect()
}

/// The accumulators of one row of a tile, indexed by `j`.
pub(super) struct AccumulatorRow {
    language: Language,
    vector_type: Option<&'static str>,
    /// The expression for the number of accumulators.
    count: String,
    /// The expression for the first column of accumulator `j`.
    pub(super) column_index: String,
}

impl AccumulatorRow {
    /// Accumulators for `width` columns. In C they have the type `vector_type`, if given, since GCC would
    /// otherwise vectorise along the terms of each sum.
    pub(super) fn new(language: Language, width: &str, vector_type: Option<&'static str>) -> Self {
        let vector_type = vector_type.filter(|_| language == Language::C);
        let lanes = vector_type.map(|name| format!("LANES({name})"));
        Self {
            language,
            vector_type,
            count: lanes.as_ref().map_or(width.to_owned(), |lanes| format!("{width} / {lanes}")),
            column_index: lanes.map_or("j".to_owned(), |lanes| format!("{lanes} * j")),
        }
    }

    pub(super) fn declare(&self, name: &str) -> String {
        let element_type = self.vector_type.unwrap_or("float");
        let count = &self.count;
        self.language.choose(
            format!("{element_type} {name}[{count}];"),
            format!("let mut {name} = [0.0_f32; {count}];"),
        )
    }

    /// A loop of `statement` over `j`, which the compiler should unroll.
    pub(super) fn format_loop(&self, statement: &str) -> String {
        let unroll = self.language.choose("UNROLL ", "");
        format!("{unroll}{} {statement} }}", self.language.open_loop("j", "0", &self.count))
    }

    pub(super) fn format_zero(&self) -> String {
        self.vector_type.map_or(self.language.format_float(0.0), |name| format!("({name}){{0}}"))
    }

    pub(super) fn format_load(&self, entry: &str) -> String {
        self.vector_type.map_or(entry.to_owned(), |name| format!("*(const {name} *)&{entry}"))
    }

    pub(super) fn format_store_target(&self, entry: &str) -> String {
        self.vector_type.map_or(entry.to_owned(), |name| format!("*({name} *)&{entry}"))
    }
}
