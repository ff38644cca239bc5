//! Register coalescing: the values of one block operand are computed into adjacent registers, which saves copies.

use rustc_hash::FxHashMap;

use super::Value;
use super::registers::RegisterAllocator;
use crate::block::Block;
use crate::expr::Op;

pub(super) struct OperandGroups {
    /// The group of a value, and its position there.
    members: FxHashMap<usize, (usize, u32)>,
    /// The length of each group, and its first register once that is allocated.
    groups: Vec<(usize, Option<u32>)>,
}

impl OperandGroups {
    /// An operand forms a group if it consists of distinct scalar results and complete results of blocks.
    /// The last user of a value has priority, since its operand may contain those of earlier users.
    pub(super) fn new(values: &[Value]) -> Self {
        let mut coalesced = Self { members: FxHashMap::default(), groups: Vec::new() };
        for value in values.iter().rev() {
            let Op::Block(block) = &value.op else { continue };
            for operand in block
                .split_operands(&value.arguments)
                .into_iter()
                .filter(|operand| operand.len() > 1)
            {
                let members: FxHashMap<_, _> = operand
                    .iter()
                    .zip(0..)
                    .map(|(value, i)| (*value, (coalesced.groups.len(), i)))
                    .collect();
                let is_free = members.keys().all(|value| !coalesced.members.contains_key(value));
                if is_free && members.len() == operand.len() && is_coalescible(values, operand) {
                    coalesced.members.extend(members);
                    coalesced.groups.push((operand.len(), None));
                }
            }
        }
        coalesced
    }

    /// Returns the first of `len` adjacent registers for results that start with the value `first`.
    pub(super) fn allocate(
        &mut self,
        first: Option<usize>,
        len: usize,
        registers: &mut RegisterAllocator,
    ) -> u32 {
        let Some((group, position)) = first.and_then(|value| self.members.get(&value)) else {
            return registers.allocate(len);
        };
        let (len, start) = &mut self.groups[*group];
        *start.get_or_insert_with(|| registers.allocate(*len)) + position
    }
}

/// Whether `operand` consists of scalar results and of complete, ordered results of blocks.
fn is_coalescible(values: &[Value], mut operand: &[usize]) -> bool {
    while let Some(first) = operand.first().map(|index| &values[*index]) {
        let len = match &first.op {
            Op::Unary(_) | Op::Binary(_) | Op::Select => 1,
            Op::Element(0) => match &values[first.arguments[0]].op {
                Op::Block(block) if !matches!(block, Block::Call { .. }) => block.result_count(),
                _ => return false,
            },
            _ => return false,
        };
        let is_next_element = |(position, index): (usize, &usize)| {
            matches!(values[*index].op, Op::Element(element) if element == position)
                && values[*index].arguments == first.arguments
        };
        if !operand
            .split_off(..len)
            .is_some_and(|run| run.iter().enumerate().skip(1).all(is_next_element))
        {
            return false;
        }
    }
    true
}
