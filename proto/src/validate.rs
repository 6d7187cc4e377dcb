//! The rules that a value must meet by itself. Rules that involve other values are the store's.

mod catalog;
mod event;
mod kv;

use crate::{Problems, Refusal};

/// A value with rules of its own.
pub trait Validate {
    /// Lists every rule that it breaks.
    fn find_problems(&self, problems: &mut Problems);

    /// Each broken rule, in words for the user.
    fn problems(&self) -> Vec<String> {
        let mut problems = Problems::default();
        self.find_problems(&mut problems);
        problems.into_messages()
    }

    /// Refuses the value if it breaks any rule, naming them all.
    fn validate(&self) -> Result<(), Refusal> {
        let mut problems = Problems::default();
        self.find_problems(&mut problems);
        problems.into_result()
    }
}
