//! How much one run may read. docs/reference/formats.md states the same figures.

use quorate_core::model::text;

use super::error::ReadError;

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;
/// A value costs far more memory than the two bytes it can be written in.
const MAX_VALUES: usize = 20_000_000;
const MAX_ALIASED: Weight = Weight { values: 1_000_000, bytes: 32 << 20 };
pub const MAX_DEPTH: usize = 100;

const READ_LESS: &str = "Name fewer or smaller files.";

/// The size of a value once its aliases are written out.
#[derive(Clone, Copy)]
pub struct Weight {
    pub values: usize,
    pub bytes: usize,
}

/// What is left for all remaining inputs together, so that many small files cannot add up past a limit.
pub struct Budget {
    pub bytes: u64,
    pub files: usize,
    pub values: usize,
    pub aliased: Weight,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, files: MAX_FILES, values: MAX_VALUES, aliased: MAX_ALIASED }
    }
}

impl Budget {
    pub fn spend_value(&mut self, line: usize) -> Result<(), ReadError> {
        self.values = self.values.checked_sub(1).ok_or_else(|| {
            ReadError::at(line, format!("the input holds more than {} values", text::number(MAX_VALUES)), READ_LESS)
        })?;
        Ok(())
    }

    pub fn spend_alias(&mut self, weight: Weight, line: usize) -> Result<(), ReadError> {
        let left = self.aliased.values.checked_sub(weight.values).zip(self.aliased.bytes.checked_sub(weight.bytes));
        let (values, bytes) = left.ok_or_else(|| {
            let (values, bytes) = (text::number(MAX_ALIASED.values), text::bytes(MAX_ALIASED.bytes as u64));
            ReadError::at(line, format!("aliases expand to more than {values} values or {bytes}"), "Use fewer aliases.")
        })?;
        self.aliased = Weight { values, bytes };
        Ok(())
    }
}

pub fn too_large() -> ReadError {
    ReadError::whole(format!("the input is larger than {} in all", text::bytes(MAX_BYTES)), READ_LESS)
}

pub fn too_many_files() -> ReadError {
    ReadError::whole(format!("there are more than {} files and folders", text::number(MAX_FILES)), READ_LESS)
}

pub fn too_deep(line: usize) -> ReadError {
    ReadError::at(line, format!("values are nested more than {MAX_DEPTH} deep"), "Flatten the file, or leave it out.")
}
