//! The controller file: safetensors, as `docs/reference/files.md` describes it.

use std::collections::HashMap;
use std::sync::Arc;
use trimtab_support::files::CONTROLLER_METADATA_KEY;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use trimtab_graph::Compiled;
use trimtab_runtime::{Instruction, Program, Words};
use trimtab_sim::ProgramController;

use super::EstimateNames;
use crate::Description;

const FORMAT_VERSION: u32 = 1;
const TENSORS: [(&str, Dtype); 4] = [
    ("initial_state", Dtype::F32),
    ("constants", Dtype::F32),
    ("instructions", Dtype::U32),
    ("outputs", Dtype::U32),
];
const CHECKSUM: &str = "checksum";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u32,
    #[serde(flatten)]
    description: Description,
    registers: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    estimates: EstimateNames,
}

#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

fn compute_checksum<'a>(header: &'a str, tensors: impl Iterator<Item = &'a [u8]>) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [header.as_bytes()].into_iter().chain(tensors).for_each(|bytes| hasher.update(bytes));
    hasher.finalize().to_le_bytes()
}

pub(super) fn encode(
    description: &Description,
    controller: &ProgramController,
    estimates: &EstimateNames,
) -> Vec<u8> {
    let program = controller.step.as_f32();
    let header = Header {
        format_version: FORMAT_VERSION,
        description: description.clone(),
        registers: program.register_count,
        estimates: estimates.clone(),
    };
    let header = serde_json::to_string(&header).expect("a header is plain data");
    let data: [Vec<u8>; 4] = [
        controller.initial_state.iter().flat_map(|value| value.to_le_bytes()).collect(),
        program.constants.iter().flat_map(|value| value.to_le_bytes()).collect(),
        program
            .instructions
            .iter()
            .flat_map(Instruction::encode)
            .flat_map(u32::to_le_bytes)
            .collect(),
        program.output_registers.iter().flat_map(|value| value.to_le_bytes()).collect(),
    ];
    let checksum = compute_checksum(&header, data.iter().map(Vec::as_slice));
    let tensors = TENSORS
        .into_iter()
        .zip(data.iter().map(Vec::as_slice))
        .chain([((CHECKSUM, Dtype::U32), &checksum[..])]);
    let views = tensors.map(|((name, dtype), bytes)| {
        (
            name,
            TensorView::new(dtype, vec![bytes.len() / 4], bytes).expect("the shape is the length"),
        )
    });
    safetensors::serialize(
        views,
        Some(HashMap::from([(CONTROLLER_METADATA_KEY.to_owned(), header)])),
    )
    .expect("the tensors are valid")
}

/// The error says why the file is rejected.
pub(super) fn decode(
    bytes: &[u8],
) -> Result<(Description, ProgramController, EstimateNames), String> {
    let describe_damage = |cause: &dyn std::fmt::Display| {
        format!("it is damaged, or not a controller file ({:.200})", cause.to_string())
    };
    let (_, metadata) =
        SafeTensors::read_metadata(bytes).map_err(|error| describe_damage(&error))?;
    let text =
        metadata.metadata().as_ref().and_then(|entries| entries.get(CONTROLLER_METADATA_KEY));
    let text = text.ok_or_else(|| describe_damage(&"it has no Trimtab header"))?;
    let Version { format_version } =
        serde_json::from_str(text).map_err(|error| describe_damage(&error))?;
    if format_version != FORMAT_VERSION {
        return Err(format!(
            "it has format version {format_version}, and this Trimtab reads version {FORMAT_VERSION}; upgrade Trimtab"
        ));
    }

    let file = SafeTensors::deserialize(bytes).map_err(|error| describe_damage(&error))?;
    let read_tensor = |(name, dtype): (&str, Dtype)| {
        let view = file.tensor(name).ok().filter(|view| view.dtype() == dtype);
        view.map(|view| view.data())
            .ok_or_else(|| describe_damage(&format!("it has no {dtype} tensor `{name}`")))
    };
    let data = TENSORS.into_iter().map(read_tensor).collect::<Result<Vec<_>, _>>()?;
    if read_tensor((CHECKSUM, Dtype::U32))? != compute_checksum(text, data.iter().copied()) {
        return Err(describe_damage(&"its checksum is wrong"));
    }
    let header: Header = serde_json::from_str(text).map_err(|error| describe_damage(&error))?;
    let controller = assemble(&header, &data).map_err(|cause| describe_damage(&cause))?;
    Ok((header.description, controller, header.estimates))
}

/// Validates the program in `data`, which holds the [`TENSORS`] in order.
fn assemble(header: &Header, data: &[&[u8]]) -> Result<ProgramController, String> {
    let read_words =
        |index: usize| data[index].as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let read_floats = |index: usize| read_words(index).map(f32::from_bits).collect::<Vec<_>>();
    let initial_state = read_floats(0);
    let code: Vec<_> = read_words(2).collect();
    let outputs: Vec<_> = read_words(3).collect();
    let (code, remainder): (&[Words], _) = code.as_chunks();
    let instructions: Option<Vec<_>> = code.iter().copied().map(Instruction::decode).collect();
    let instructions =
        instructions.filter(|_| remainder.is_empty()).ok_or("an instruction is unknown")?;

    let Description { measurements, inputs, .. } = &header.description;
    if outputs.len() <= initial_state.len() + inputs.len() {
        return Err("the program has too few results".to_owned());
    }
    let step = Compiled::from_program(&Program {
        instructions: &instructions,
        constants: &read_floats(1),
        input_count: (initial_state.len() + measurements.len()) as u32,
        output_registers: &outputs,
        register_count: header.registers,
    });
    Ok(ProgramController {
        initial_state,
        step: Arc::new(step.map_err(|error| error.to_string())?),
        input_count: inputs.len(),
        is_privileged: false,
        diagnostics: Vec::new(),
    })
}
