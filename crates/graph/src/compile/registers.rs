//! Register allocation by reference counts.

use trimtab_runtime::Operand;

/// Tracks the number of remaining reads of each register. A register with none is free.
pub(super) struct RegisterAllocator {
    remaining_reads: Vec<usize>,
    /// The number of argument registers, which are never reused.
    reserved_count: usize,
    /// No register from `reserved_count` up to this one is free, so a search starts here.
    first_free: usize,
}

impl RegisterAllocator {
    pub(super) fn new(reserved_count: usize) -> Self {
        Self {
            remaining_reads: vec![0; reserved_count],
            reserved_count,
            first_free: reserved_count,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.remaining_reads.len() as u32
    }

    /// Allocates the first `len` adjacent free registers, each with one remaining read.
    pub(super) fn allocate(&mut self, len: usize) -> u32 {
        self.first_free +=
            self.remaining_reads[self.first_free..].iter().take_while(|count| **count > 0).count();
        let mut start = self.first_free;
        while let Some(last_used) =
            self.remaining_reads[start..].iter().take(len).rposition(|count| *count > 0)
        {
            start += last_used + 1;
        }
        self.remaining_reads.resize(self.remaining_reads.len().max(start + len), 0);
        self.remaining_reads[start..start + len].fill(1);
        start as u32
    }

    pub(super) fn retain(&mut self, register: u32, read_count: usize) {
        self.remaining_reads[register as usize] += read_count;
    }

    /// Counts one read of each of `len` values from `start` on.
    pub(super) fn release(&mut self, start: Operand, len: usize) {
        if !start.is_constant() {
            for index in (start.index() as usize..).take(len).filter(|i| *i >= self.reserved_count)
            {
                self.remaining_reads[index] -= 1;
                if self.remaining_reads[index] == 0 {
                    self.first_free = self.first_free.min(index);
                }
            }
        }
    }
}
