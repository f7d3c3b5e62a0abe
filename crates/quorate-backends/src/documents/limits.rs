//! How much one object may take. docs/reference/manifests.md states the same figures.

use quorate_core::model::text;

use super::error::ReadError;

/// etcd stores 1.5 MiB at most. A value costs far more memory than the two bytes it can be written in.
pub const MAX_OBJECT: Weight = Weight { values: 500_000, bytes: 16 << 20 };
/// In all inputs together.
pub const MAX_ALIASED: Weight = Weight { values: 1_000_000, bytes: 32 << 20 };
pub const MAX_DEPTH: usize = 100;

/// The size of a value once its aliases are written out.
#[derive(Clone, Copy)]
pub struct Weight {
    pub values: usize,
    pub bytes: usize,
}

impl Weight {
    pub(super) fn spend_on_alias(&mut self, weight: Self, line: usize) -> Result<(), ReadError> {
        let left = self.values.checked_sub(weight.values).zip(self.bytes.checked_sub(weight.bytes));
        let why = || ReadError::at(line, format!("aliases expand to more than {MAX_ALIASED}"), "Use fewer aliases.");
        (self.values, self.bytes) = left.ok_or_else(why)?;
        Ok(())
    }
}

impl std::fmt::Display for Weight {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} values or {}", text::number(self.values), text::bytes(self.bytes as u64))
    }
}

pub(super) fn too_large(line: usize) -> ReadError {
    ReadError::at(line, format!("one object has more than {MAX_OBJECT}"), "Split the file, or leave it out.")
}

pub(super) fn too_deep(line: usize) -> ReadError {
    ReadError::at(line, format!("values are nested more than {MAX_DEPTH} deep"), "Flatten the file, or leave it out.")
}

pub(super) fn unread(error: std::io::Error, line: usize) -> ReadError {
    if error.kind() == std::io::ErrorKind::FileTooLarge { too_large(line) } else { error.into() }
}
