//! `quorate rules` and `quorate explain`.

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, invalid};
use quorate_core::rules::{self, AREAS, Rule};
use serde_json::{Value, json};

use super::{Exit, Stop, output};
use crate::setup::Format;

fn needs(rule: &Rule) -> Vec<&'static str> {
    rule.sources().map(|source| source.name).collect()
}

fn as_json(rule: &Rule) -> Value {
    json!({ "code": rule.code, "summary": rule.summary(), "needs": needs(rule), "caused_by": Vec::from_iter(rule.causes()) })
}

pub fn list(format: Format) -> Result<Exit, Stop> {
    if format == Format::Json {
        output::print_json(&json!({ "rules": rules::all().map(as_json).collect::<Value>() }))?;
    } else {
        let line = |rule: &&Rule| format!("  {:<30} {}\n", rule.code, rule.summary());
        let areas =
            AREAS.iter().map(|area| format!("{}\n{}\n", area.title, String::from_iter(area.rules.iter().map(line))));
        output::print(String::from_iter(areas) + "`quorate explain CODE` says more about one.")?;
    }
    Ok(Exit::Fine)
}

/// It also takes a code in its brackets, or a finding's ID.
pub fn find(typed: &str) -> Result<&'static Rule, Failure> {
    let code = typed.trim().trim_matches(['[', ']']).split(':').next().unwrap_or_default().to_lowercase();
    rules::find(&code).ok_or_else(|| {
        let next_step = format!("{}`quorate rules` lists the codes.", rules::suggestion(&code));
        invalid(format!("no finding has the code `{}`", clean(typed)), next_step)
    })
}

fn explanation(rule: &Rule) -> String {
    rule.paragraphs().collect::<Vec<_>>().join("\n\n")
}

pub fn explained_json(rule: &Rule) -> Value {
    let mut answer = as_json(rule);
    answer["explanation"] = explanation(rule).into();
    answer
}

pub fn explain(typed: &str, format: Format) -> Result<Exit, Stop> {
    let rule = find(typed)?;
    if format == Format::Json {
        output::print_json(&explained_json(rule))?;
    } else {
        let (code, explanation) = (rule.code, explanation(rule));
        let causes: Vec<_> = rule.causes().map(|code| code.as_str()).collect();
        let causes =
            if causes.is_empty() { String::new() } else { format!("\nMay follow from: {}", causes.join(", ")) };
        output::print(format!("{code}: {explanation}\n\nReads: {}{causes}", needs(rule).join(", ")))?;
    }
    Ok(Exit::Fine)
}
