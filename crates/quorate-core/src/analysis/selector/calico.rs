//! Calico's selector grammar.

use winnow::combinator::{alt, delimited, not, opt, preceded, repeat, separated, terminated};
use winnow::token::{one_of, take_till, take_while};
use winnow::{ModalResult, Parser};

use super::{Expr, Test, refuse};

/// Calico has no limit, but our stack does.
const DEEPEST: usize = 64;
const MAX_LABEL: usize = 512;

pub fn selector(input: &mut &str) -> ModalResult<Expr> {
    blanks(input)?;
    if input.is_empty() {
        return Ok(Expr::All);
    }
    let expr = either(input, 0)?;
    blanks(input)?;
    match input.chars().next() {
        None => Ok(expr),
        Some('\n' | '\r') => refuse("a line break is not allowed; in YAML, write `|-` or `>-`"),
        Some(_) => refuse("expected `&&`, `||` or the end"),
    }
}

fn either(input: &mut &str, depth: usize) -> ModalResult<Expr> {
    separated(1.., |i: &mut &str| both(i, depth), token("||")).map(|terms| joined(terms, Expr::Or)).parse_next(input)
}

fn both(input: &mut &str, depth: usize) -> ModalResult<Expr> {
    separated(1.., |i: &mut &str| unary(i, depth), token("&&")).map(|terms| joined(terms, Expr::And)).parse_next(input)
}

pub fn joined(terms: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Expr {
    <[Expr; 1]>::try_from(terms).map_or_else(join, |[only]| only)
}

fn unary(input: &mut &str, depth: usize) -> ModalResult<Expr> {
    let negations: usize = repeat(0.., token("!")).parse_next(input)?;
    let atom = atom(input, depth)?;
    Ok(if negations % 2 == 1 { Expr::Not(Box::new(atom)) } else { atom })
}

fn atom(input: &mut &str, depth: usize) -> ModalResult<Expr> {
    let expr = match opt(alt((token("("), token("has("), token("all("), token("global(")))).parse_next(input)? {
        Some("(") if depth == DEEPEST => return refuse("more than 64 nested parentheses"),
        Some("(") => either(input, depth + 1)?,
        Some("has(") => Expr::Label(label(input)?, Test::Present),
        Some(_) => Expr::All,
        None => return Ok(Expr::Label(label(input)?, test(input)?)),
    };
    require(")", "expected `)`", input)?;
    Ok(expr)
}

fn test(input: &mut &str) -> ModalResult<Test> {
    blanks(input)?;
    let words = |first: &'static str, second: &'static str| {
        terminated((first, blanks, second), not(one_of(is_label_character))).value(first)
    };
    let word = |word: &'static str| terminated(word, not(one_of(is_label_character)));
    let operator = alt((
        alt(("==", "!=", word("contains"), word("in"))),
        alt((words("starts", "with"), words("ends", "with"), words("not", "in"))),
    ));
    match opt(operator).parse_next(input)? {
        Some("==") => string(input).map(Test::Equals),
        Some("!=") => string(input).map(Test::Differs),
        Some("contains") => string(input).map(Test::Contains),
        Some("starts") => string(input).map(Test::StartsWith),
        Some("ends") => string(input).map(Test::EndsWith),
        Some("in") => set(input).map(Test::In),
        Some(_) => set(input).map(Test::NotIn),
        None => refuse(
            "expected ==, !=, in, not in, contains, starts with or ends with; to test for a label, write has(label)",
        ),
    }
}

fn set(input: &mut &str) -> ModalResult<Vec<String>> {
    require("{", "expected `{`, as in {'a', 'b'}", input)?;
    let mut values = Vec::new();
    while opt(token("}")).parse_next(input)?.is_none() {
        values.push(string(input)?);
        if opt(token(",")).parse_next(input)?.is_none() {
            require("}", "expected `,` or `}`", input)?;
            break;
        }
    }
    Ok(values)
}

fn string(input: &mut &str) -> ModalResult<String> {
    blanks(input)?;
    let between = |quote: char| delimited(quote, take_till(0.., quote), quote);
    match opt(alt((between('\''), between('"')))).parse_next(input)? {
        Some(value) => Ok(value.to_owned()),
        None if input.starts_with(['\'', '"']) => refuse("this quote is never closed"),
        None => refuse("expected a value in quotes"),
    }
}

fn label(input: &mut &str) -> ModalResult<String> {
    match preceded(blanks, take_while(0.., is_label_character)).parse_next(input)? {
        "" => refuse("expected a label"),
        name if name.len() > MAX_LABEL => refuse("a label may have 512 characters at most"),
        name => Ok(name.to_owned()),
    }
}

fn is_label_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_./-".contains(c)
}

fn require(text: &'static str, reason: &'static str, input: &mut &str) -> ModalResult<()> {
    blanks(input)?;
    opt(token(text)).parse_next(input)?.map_or_else(|| refuse(reason), |_| Ok(()))
}

fn token<'i>(text: &'static str) -> impl FnMut(&mut &'i str) -> ModalResult<&'i str> {
    move |input| preceded(blanks, text).parse_next(input)
}

fn blanks(input: &mut &str) -> ModalResult<()> {
    take_while(0.., [' ', '\t']).void().parse_next(input)
}
