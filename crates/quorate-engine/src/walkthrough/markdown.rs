//! A walkthrough as a runbook.

use quorate_core::model::markdown::{code_block, plain, prose};
use quorate_core::model::{Guide, Stage};

fn bullets(facts: impl Iterator<Item = (String, String)>) -> String {
    facts.map(|(name, fact)| format!("- {name}: {fact}")).collect::<Vec<_>>().join("\n")
}

pub fn runbook(guide: &Guide, about: &str) -> String {
    let mut blocks =
        vec![format!("# {}", plain(&guide.title)), plain(&about.split_whitespace().collect::<Vec<_>>().join(" "))];
    let inputs = guide.inputs.iter().filter(|(_, value)| !value.is_empty());
    blocks.push(bullets(inputs.map(|(name, value)| (plain(name), plain(value)))));
    for (number, step) in (1..).zip(&guide.steps) {
        let state = matches!(step.state, Stage::Done | Stage::Skipped).then(|| format!(" ({})", step.state.word()));
        blocks.push(format!("## {number}. {}{}", plain(&step.title), state.unwrap_or_default()));
        blocks.extend(step.is_point_of_no_return.then(|| "**Point of no return.**".into()));
        blocks.push(prose(&step.text));
        blocks.extend(step.remark.as_deref().map(plain));
        blocks.extend(step.place.iter().map(|place| format!("On {}:", plain(place))));
        blocks.extend((!step.commands.is_empty()).then(|| code_block("sh", &step.commands)));
        let is_checked = step.commands.is_empty() && !step.until.is_empty();
        blocks.extend(
            is_checked.then(|| "The walkthrough checks this, and offers the action for what does not hold.".into()),
        );
        let until = step.until.iter().map(|it| plain(it)).collect::<Vec<_>>().join("; ");
        let facts = [
            ("Done when", Some(until).filter(|it| !it.is_empty())),
            ("Expect", step.expects.as_deref().map(plain)),
            ("To go back", Some(prose(&step.back))),
        ];
        blocks.push(bullets(facts.into_iter().filter_map(|(name, fact)| Some((name.into(), fact?)))));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}
