//! Themes and keymaps are partial files. Each overrides the built-in one that it names as its `base`, or the default.

use std::ops::Range;
use std::path::Path;

use quorate_backends::text_file::read_text;
use quorate_backends::user_files::{at_home, invalid_at, invalid_file, parse_toml};
use quorate_core::model::Failure;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

/// A file that is being applied, for naming the line of a mistake.
pub struct SourceFile<'a>(&'a Path, &'a str);

impl SourceFile<'_> {
    pub fn invalid(&self, span: Range<usize>, what: impl AsRef<str>) -> Failure {
        invalid_at(self.0, self.1, Some(span), what.as_ref())
    }
}

#[derive(Deserialize)]
struct Head {
    base: Option<Spanned<String>>,
}

pub trait Layered: Default {
    /// `theme` or `keymap`.
    const KIND: &str;
    /// Names and texts, the default first.
    const BUILT_IN: &[(&str, &str)];
    type File: DeserializeOwned;

    fn apply(&mut self, file: Self::File, place: &SourceFile) -> Result<(), Failure>;

    fn names() -> Vec<&'static str> {
        Self::BUILT_IN.iter().map(|(name, _)| *name).collect()
    }

    fn text_of(name: &str) -> Option<&'static str> {
        let wanted = name.to_lowercase().replace("color", "colour");
        Self::BUILT_IN.iter().find(|(name, _)| *name == wanted).map(|(_, text)| *text)
    }

    fn built_in() -> Self {
        let (place, mut whole) = (SourceFile(Path::new("default"), Self::BUILT_IN[0].1), Self::default());
        parse_toml(place.0, place.1).and_then(|file| whole.apply(file, &place)).expect("every screen test loads it");
        whole
    }

    /// A file's path, or the name of one in `themes` or `keymaps` under the settings' `folder`, or of a built-in one.
    fn find(choice: &Path, folder: &Path) -> Result<Self, Failure> {
        let name = choice.to_string_lossy();
        let own = folder.join(format!("{}s", Self::KIND)).join(format!("{name}.toml"));
        match Self::text_of(&name) {
            _ if super::is_a_path(choice) => Self::parse(choice, &read_text(&at_home(choice))?),
            _ if own.is_file() => Self::parse(&own, &read_text(&own)?),
            Some(text) => Self::parse(choice, text),
            None => Err(Failure {
                next_step: format!("Name a file, or one of {}.", Self::names().join(", ")),
                ..invalid_file(choice, format!("there is no such {}", Self::KIND))
            }),
        }
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Failure> {
        let place = SourceFile(path, text);
        let mut whole = match parse_toml::<Head>(path, text)?.base {
            None => Self::built_in(),
            Some(base) => {
                let unknown = || place.invalid(base.span(), format!("the base is one of {}", Self::names().join(", ")));
                Self::parse(Path::new(base.get_ref()), Self::text_of(base.get_ref()).ok_or_else(unknown)?)?
            }
        };
        whole.apply(parse_toml(path, text)?, &place)?;
        Ok(whole)
    }
}
