//! Calico's selector language, evaluated while it is read.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

/// Whether the labels match; `None` when the selector does not parse.
pub fn matches(selector: &str, labels: &Labels) -> Option<bool> {
    let mut reader = Reader { rest: selector, labels };
    if reader.at_end() {
        return Some(true);
    }
    let verdict = reader.any()?;
    reader.at_end().then_some(verdict)
}

struct Reader<'a> {
    rest: &'a str,
    labels: &'a Labels,
}

fn is_label_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_./-".contains(character)
}

impl<'a> Reader<'a> {
    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// An operator of one or two words, which must not run into a label.
    fn eat_words(&mut self, words: &[&str]) -> bool {
        let start = self.rest;
        let found = words.iter().all(|word| self.eat(word)) && !self.rest.starts_with(is_label_character);
        if !found {
            self.rest = start;
        }
        found
    }

    fn any(&mut self) -> Option<bool> {
        let mut verdict = self.every()?;
        while self.eat("||") {
            verdict |= self.every()?;
        }
        Some(verdict)
    }

    fn every(&mut self) -> Option<bool> {
        let mut verdict = self.term()?;
        while self.eat("&&") {
            verdict &= self.term()?;
        }
        Some(verdict)
    }

    fn term(&mut self) -> Option<bool> {
        let mut negated = false;
        while self.eat("!") {
            negated = !negated;
        }
        let verdict = if self.eat("has(") {
            self.labels.contains_key(self.label()?)
        } else if self.eat("all(") || self.eat("global(") {
            true
        } else if self.eat("(") {
            self.any()?
        } else {
            return Some(self.comparison()? != negated);
        };
        self.eat(")").then_some(verdict != negated)
    }

    fn comparison(&mut self) -> Option<bool> {
        let value = self.labels.get(self.label()?).map(String::as_str);
        if self.eat("==") {
            Some(value == Some(self.string()?))
        } else if self.eat("!=") {
            Some(value != Some(self.string()?))
        } else if self.eat_words(&["contains"]) {
            self.string().map(|part| value.is_some_and(|value| value.contains(part)))
        } else if self.eat_words(&["starts", "with"]) {
            self.string().map(|part| value.is_some_and(|value| value.starts_with(part)))
        } else if self.eat_words(&["ends", "with"]) {
            self.string().map(|part| value.is_some_and(|value| value.ends_with(part)))
        } else if self.eat_words(&["not", "in"]) {
            self.set_holds(value).map(|held| !held)
        } else if self.eat_words(&["in"]) {
            self.set_holds(value)
        } else {
            None
        }
    }

    fn set_holds(&mut self, value: Option<&str>) -> Option<bool> {
        self.eat("{").then_some(())?;
        let mut held = false;
        while !self.eat("}") {
            held |= value == Some(self.string()?);
            if !self.eat(",") {
                return self.eat("}").then_some(held);
            }
        }
        Some(held)
    }

    fn label(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let length = self.rest.find(|character| !is_label_character(character)).unwrap_or(self.rest.len());
        let (label, rest) = self.rest.split_at(length);
        self.rest = rest;
        (1..=512).contains(&length).then_some(label)
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote))?;
        let (string, rest) = self.rest.split_once(quote)?;
        self.rest = rest;
        Some(string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(expected: Option<bool>, selectors: &[&str]) {
        let labels = [("rack", "r12"), ("role", ""), ("in", "x")].map(|(key, value)| (key.into(), value.into())).into();
        for selector in selectors {
            assert_eq!(matches(selector, &labels), expected, "{selector}");
        }
    }

    #[test]
    fn selectors_that_match() {
        check(Some(true), &["", "all( )", "global()", "has( role )", "role == ''", "!!has(rack)", "in in {'x',}"]);
        check(Some(true), &["gone != 'x'", "gone notin {'x'}", "rack not in {}", "!rack == \"r1\""]);
        check(Some(true), &["rack contains '1' && rack starts with 'r' && rack endswith '2'"]);
        check(Some(true), &["has(rack) || has(gone) && has(gone)"]);
    }

    #[test]
    fn selectors_that_do_not_match() {
        check(Some(false), &["!all()", "gone == ''", "gone contains ''", "gone in {''}", "has == 'y'"]);
        check(Some(false), &["(has(rack) || has(gone)) && has(gone)", "role == 'true'"]);
    }

    #[test]
    fn selectors_that_do_not_parse() {
        check(None, &["rack", "rack = 'r12'", "rack == r12", "has (rack)", "all()\n", "rack in {,}", "rack in ('a')"]);
        check(None, &["all() || ", "(all()", "all() all()", "rack == 'open", "rack inside {'a'}", "has()"]);
    }
}
