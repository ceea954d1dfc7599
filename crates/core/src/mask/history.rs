//! Secret values that no present render has, and that may still turn up in the cluster or in an error.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Mask, Values};

/// When the values take more than this, the oldest are forgotten.
const TOTAL_BYTES: usize = 1 << 20;
/// A larger value would push out all others. Its lines are values of their own.
const VALUE_BYTES: usize = 64 << 10;
/// Roughly the memory that an empty value takes.
const ENTRY_BYTES: usize = 32;

/// A mask that only grows, up to a limit.
#[derive(Default)]
pub struct MaskHistory {
    values: Arc<Values>,
    oldest_first: VecDeque<Box<str>>,
    bytes: usize,
}

impl MaskHistory {
    /// Remembers the values of `mask` that `known` lacks. Returns true if any of them is new.
    pub fn add(&mut self, mask: &Mask, known: &Mask) -> bool {
        let unshared = mask.values.iter().filter(|set| !known.values.iter().any(|other| Arc::ptr_eq(set, other)));
        let mut is_new = false;
        for value in unshared.flat_map(|set| set.iter()) {
            if value.len() <= VALUE_BYTES && !self.values.contains(value) && !known.has(value) {
                Arc::make_mut(&mut self.values).insert(value.clone());
                self.oldest_first.push_back(value.clone());
                self.bytes += ENTRY_BYTES + value.len();
                is_new = true;
            }
        }
        while self.bytes > TOTAL_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            Arc::make_mut(&mut self.values).remove(&oldest);
            self.bytes -= ENTRY_BYTES + oldest.len();
        }
        is_new
    }

    /// All that is remembered.
    pub fn mask(&self) -> Mask {
        Mask { values: Vec::from_iter((!self.values.is_empty()).then(|| self.values.clone())), fields: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(value: &str) -> Mask {
        let mut mask = Mask::default();
        mask.add(value);
        mask
    }

    #[test]
    fn values_are_remembered_through_many_rotations_and_the_oldest_go_first() {
        let mut history = MaskHistory::default();
        assert!(!history.add(&mask("current-value"), &mask("current-value")));
        let mut rotate = |turns: std::ops::Range<u32>| {
            turns.for_each(|turn| assert!(history.add(&mask(&format!("<value {turn}>")), &Mask::default())));
            history.mask()
        };
        assert_eq!(rotate(0..1000).hide("<value 0> <value 999>"), "*** ***");
        assert_eq!(rotate(1000..20_000).hide("<value 0> <value 19999>"), "<value 0> ***");
    }
}
