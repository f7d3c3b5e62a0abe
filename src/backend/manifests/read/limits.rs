//! How much one run may read. docs/reference/formats.md states the same figures.

use super::mistake::Mistake;
use crate::model::text;

const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 100_000;
/// A value costs far more memory than the two bytes it can be written in.
const MOST_VALUES: usize = 20_000_000;
const MOST_ALIASED: Weight = Weight { values: 1_000_000, bytes: 32 << 20 };
pub const DEEPEST: usize = 100;

const READ_LESS: &str = "Name fewer or smaller files.";

/// The size of a value once its aliases are written out.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub values: usize,
    pub bytes: usize,
}

impl std::ops::AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.bytes += other.bytes;
    }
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
        Self { bytes: MOST_BYTES, files: MOST_FILES, values: MOST_VALUES, aliased: MOST_ALIASED }
    }
}

impl Budget {
    pub fn spend_value(&mut self, line: usize) -> Result<(), Mistake> {
        self.values = self.values.checked_sub(1).ok_or_else(|| {
            Mistake::at(line, format!("the input holds more than {} values", text::number(MOST_VALUES)), READ_LESS)
        })?;
        Ok(())
    }

    pub fn spend_alias(&mut self, weight: Weight, line: usize) -> Result<(), Mistake> {
        let left = self.aliased.values.checked_sub(weight.values).zip(self.aliased.bytes.checked_sub(weight.bytes));
        let (values, bytes) = left.ok_or_else(|| {
            let (values, bytes) = (text::number(MOST_ALIASED.values), text::bytes(MOST_ALIASED.bytes as u64));
            Mistake::at(line, format!("aliases expand to more than {values} values or {bytes}"), "Use fewer aliases.")
        })?;
        self.aliased = Weight { values, bytes };
        Ok(())
    }
}

pub fn too_large() -> Mistake {
    Mistake::whole(format!("the input is larger than {} in all", text::bytes(MOST_BYTES)), READ_LESS)
}

pub fn too_many_files() -> Mistake {
    Mistake::whole(format!("there are more than {} files and folders", text::number(MOST_FILES)), READ_LESS)
}

pub fn too_deep(line: usize) -> Mistake {
    Mistake::at(line, format!("values are nested more than {DEEPEST} deep"), "Flatten the file, or leave it out.")
}
