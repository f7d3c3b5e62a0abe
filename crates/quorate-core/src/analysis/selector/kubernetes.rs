//! The selector grammar of `kubectl -l`.

use winnow::ascii::multispace0;
use winnow::combinator::{alt, delimited, opt, separated};
use winnow::token::take_till;
use winnow::{ModalResult, Parser};

use super::{Expr, Test, refuse};

pub fn selector(input: &mut &str) -> ModalResult<Expr> {
    if input.trim().is_empty() {
        *input = "";
        return Ok(Expr::All);
    }
    let terms = separated(1.., requirement, token(",")).parse_next(input)?;
    if input.is_empty() { Ok(Expr::And(terms)) } else { refuse("expected `,` or the end") }
}

fn requirement(input: &mut &str) -> ModalResult<Expr> {
    if opt(token("!")).parse_next(input)?.is_some() {
        return Ok(Expr::Not(Box::new(Expr::Label(key(input)?, Test::Present))));
    }
    let key = key(input)?;
    let test = match opt(alt((token("=="), token("="), token("!="), token(">"), token("<")))).parse_next(input)? {
        Some("!=") => Test::Differs(value(input)?),
        Some(">") => Test::Above(integer(input)?),
        Some("<") => Test::Below(integer(input)?),
        Some(_) => Test::Equals(value(input)?),
        None => match word(input)? {
            "" => Test::Present,
            "in" => Test::In(set(input)?),
            "notin" => Test::NotIn(set(input)?),
            _ => return refuse("expected =, !=, in, notin, >, < or `,`"),
        },
    };
    Ok(Expr::Label(key, test))
}

fn set(input: &mut &str) -> ModalResult<Vec<String>> {
    opt(delimited(token("("), separated(1.., value, token(",")), token(")")))
        .parse_next(input)?
        .map_or_else(|| refuse("expected a list, as in (a, b)"), Ok)
}

fn key(input: &mut &str) -> ModalResult<String> {
    let key = word(input)?;
    let is_domain = |domain: &str| {
        let is_part = |part: &str| is_bounded(part) && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        domain.len() <= 253 && domain.split('.').all(is_part)
    };
    let valid = key.split_once('/').map_or(is_name(key), |(domain, name)| is_domain(domain) && is_name(name));
    if valid { Ok(key.to_owned()) } else { refuse("expected a label key, such as zone or example.com/rack") }
}

fn value(input: &mut &str) -> ModalResult<String> {
    match word(input)? {
        value if value.is_empty() || is_name(value) => Ok(value.to_owned()),
        _ => refuse("a value has no quotes, and at most 63 letters, digits, `-`, `_` and `.`"),
    }
}

fn integer(input: &mut &str) -> ModalResult<i64> {
    value(input)?.parse().or_else(|_| refuse("expected a whole number"))
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_bounded(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_bounded(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn word<'i>(input: &mut &'i str) -> ModalResult<&'i str> {
    delimited(multispace0, take_till(0.., |c: char| " \t\r\n=!(),><".contains(c)), multispace0).parse_next(input)
}

fn token<'i>(text: &'static str) -> impl FnMut(&mut &'i str) -> ModalResult<&'i str> {
    move |input| delimited(multispace0, text, multispace0).parse_next(input)
}
