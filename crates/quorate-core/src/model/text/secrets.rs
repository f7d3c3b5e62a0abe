//! Finds secrets in free text, by the name before them or by their shape. It is in `model` so that errors can use it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub const HIDDEN: &str = "[hidden]";

/// A word that ends in one of these names a secret, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "password passwords passwd pwd passphrase secret token credential credentials \
    apikey accesskey secretkey privatekey masterkey licensekey encryptionkey signingkey dbpass smtppass";
/// These name a secret only as the last word, as in `db_pass`.
const SECRET_LAST_WORDS: &str = "pass requirepass auth authorization cookie";
/// A name that ends in one of these says something about a secret, as in `secretName`.
const DESCRIPTIVE_WORDS: &str = "name names namespace username user file path dir ref refs from items id uid kind type \
    mode url uri endpoint issuer audience ttl seconds timeout age count length size version expiry expiration expires at \
    enabled policy method provider";
const PUBLIC_NAMES: &str = "topology-key label-key taint-key annotation-key selector-key public-key cache-key \
    partition-key routing-key object-key tls-secret pull-secret existing-secret initial-cluster-token proxy-pass \
    pod-key node-key claim-key resource-key etcd-key range-key";
/// After `token:` these begin the rest of an error message.
const MESSAGE_WORDS: &str = "a an the no not is was has have had must can cannot could does did it this that and or in on \
    for from to with of unable failed error err invalid expired missing empty required unknown unexpected unauthorized \
    unauthenticated forbidden denied refused rejected revoked malformed bad illegal context timeout timed dial open read \
    stat exec exit get post put rpc tls x509 oauth2 oidc eof connection permission request server service signature \
    authentication etcdserver lookup serviceaccounts secrets pod pods flag internal operation";
const EMPTY_VALUES: &str = "true false null nil none hidden redacted masked";
/// Parameters of the Kubernetes API, which say what a slow or failed request was.
const PUBLIC_PARAMETERS: &str = "timeout timeoutSeconds limit watch resourceVersion resourceVersionMatch labelSelector \
    fieldSelector allowWatchBookmarks sendInitialEvents fieldManager fieldValidation dryRun force container follow \
    previous tailLines sinceTime timestamps verbose exclude serializable";

struct Patterns {
    name: Regex,
    word: Regex,
    separator: Regex,
    value: Regex,
    next_pair: Regex,
    file: Regex,
    query: Regex,
    /// The secret is the one group that matches.
    shape: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let pattern = |text| Regex::new(text).expect("these patterns are fixed, and the tests below compile them");
    Patterns {
        name: pattern(r"(?i-u)[\w.-]*(?:pass|pwd|secret|token|key|credential|auth|cookie)[\w.-]*"),
        word: pattern(r"[A-Z]?[a-z]+|[A-Z]+"),
        separator: pattern(concat!(
            r#"^(?:(?:\\*"?, ?\\*"?[Vv]alue\\*"?: ?|\\*["']? +(?:=>?|:=) *|\\*["']?=>?|\\*["'] *: *)"#,
            r#"|(?<colon>:(?: +[|>][+-]?\n)?[ \t]*)|(?<tag>>)|(?<space>\\*["'], ?|[ \t]+))"#,
            r#"(?:\[\]string\{|\[)?(?<quote>\\*["'])?(?<scheme>(?i-u:bearer|basic|token|oauth|api-key) +)?"#,
        )),
        value: pattern(r#"^[^\s"'\\={\[<,;&)\]}](?:[^\s"\\]|\\[^\s"'n])*"#),
        next_pair: pattern(r"(?-u)[,;&][\w.-]+[=:]|</|[,;&)\]}']+$"),
        file: pattern(r"^(?:~|/(?:etc|var|run|home|root|opt|usr|srv|tmp|mnt|registry))/|\.(?:key|pem|crt)$"),
        query: pattern(r#"(?:[?&]|\\u0026)((?-u:[\w.%\[\]-])+)=([^\s"'<>&\\`]+)"#),
        shape: pattern(concat!(
            r#"://[^\s/:@"\[]*:((?:[^\s/"]*[^\s/"0-9][^\s/"]*/[^\s@"]*)|[^\s/"]+)@"#,
            r#"|(?:https?|nats|rediss?)://([^\s/:@"]+)@|(?-u:\w):([^\s:"]+)@(?:tcp|unix)\("#,
            r#"|(?:^| )(?:-u|--user)[ =]['"]?(?-u:[\w.@-])+:([^\s'"]*[^\s'"0-9][^\s'"]*)"#,
            r#"|(?i-u:bearer) +((?-u:[\w.~+/=-])+)|hooks\.slack\.com/services/([^\s"'\\]+)"#,
            r"|(?-u:(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|\b(?:gh[pousr]_|github_pat_|glpat-|xox[abps]-|y0_|t1\.)[\w.-]{20,}))",
            r"|PRIVATE KEY-----((?:[A-Za-z0-9+/=\s]|\\[nr]){16,})",
        )),
    }
});

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn words(name: &str) -> Vec<String> {
    PATTERNS.word.find_iter(name).map(|word| word.as_str().to_ascii_lowercase()).collect()
}

fn is_secret_word(word: &str) -> bool {
    SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
}

fn ends_in_secret(words: &[String]) -> bool {
    match words {
        // A bare `key` is a label's, a taint's or etcd's.
        [.., _, last] if last == "key" => true,
        [.., key, last] if key == "key" && last == "data" => true,
        [.., last] => is_secret_word(last) || is_among(SECRET_LAST_WORDS, last),
        [] => false,
    }
}

pub fn is_descriptive_name(name: &str) -> bool {
    words(name).last().is_some_and(|last| is_among(DESCRIPTIVE_WORDS, last))
}

/// Whether a field, variable, header or flag of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let joined = words.join("-");
    // Our own flag takes the name of a Secret.
    let is_public = name == "--auth-secret" || PUBLIC_NAMES.split(' ').any(|it| joined.ends_with(it));
    let mentions_one = words.iter().any(|it| is_secret_word(it) || it == "pass") && !is_descriptive_name(name);
    // Vault's `secret_id` is a password.
    !is_public && (ends_in_secret(&words) || mentions_one || joined.ends_with("secret-id"))
}

/// Flags such as `--client-key` take a file.
pub fn is_file_path(value: &str) -> bool {
    PATTERNS.file.is_match(value)
}

fn is_message_word(value: &str) -> bool {
    is_among(MESSAGE_WORDS, value.trim_end_matches([':', '.']))
}

/// Up to the closing quote, which has as many backslashes as the opening one.
fn quoted<'a>(rest: &'a str, quote: &str) -> &'a str {
    let line = rest.split('\n').next().unwrap_or_default();
    let end = line.match_indices(quote).map(|(at, _)| at).find(|at| !line[..*at].ends_with('\\'));
    &line[..end.unwrap_or(line.len())]
}

fn unquoted(rest: &str) -> &str {
    let value = PATTERNS.value.find(rest).map_or("", |it| it.as_str());
    &value[..PATTERNS.next_pair.find(value).map_or(value.len(), |it| it.start())]
}

/// Where the secret is that follows this name.
fn after_name(text: &str, name: regex::Match) -> Option<Range<usize>> {
    let (before, name, end) = (&text[..name.start()], name.as_str(), name.end());
    let separator = PATTERNS.separator.captures(&text[end..]).filter(|_| is_secret_name(name))?;
    let (start, has) = (end + separator.get(0)?.end(), |part| separator.name(part).is_some());
    let rest = &text[start..];
    let words = words(name);
    let last = words.last()?;
    let is_password = last.contains("pass");
    let value = match separator.name("quote") {
        Some(quote) => quoted(rest, quote.as_str()),
        None if last == "cookie" && has("colon") && unquoted(rest).contains('=') => {
            rest.split(['"', '\'', ']', '\n']).next()?
        }
        // A password may begin with a bracket. `<nil>` and the start of an object are none.
        None if is_password && rest.starts_with(['{', '<']) && !has("tag") => {
            rest.split([' ', '"', '\n']).next().filter(|it| it.len() > 5 && !it.contains(':'))?
        }
        None => unquoted(rest),
    };
    let is_flag = name.starts_with('-');
    let is_value = match separator.name("colon").map(|it| it.as_str()) {
        // As in `secret.go:188` and `default-token-x7k: mounted`.
        Some(_) if !ends_in_secret(&words) && (!name.contains('_') || name.contains('.')) => false,
        // A pod or a node, as in `auth-0: NotReady`.
        Some(_) if last == "auth" && name.ends_with(|c: char| c.is_ascii_digit()) => false,
        // A host and its port, or an image and its tag.
        Some(":") if before.ends_with(['/', ':', '@']) => false,
        Some(":") if !is_password && Some(value.trim_start_matches('v')).is_some_and(is_number) => false,
        Some(_) => has("quote") || !(is_message_word(value) || is_noun_of_message(value, rest)),
        None if has("tag") => before.ends_with('<'),
        None if has("space") && is_flag => !value.starts_with('-') && !is_message_word(value),
        // As in BIRD's configuration.
        None if has("space") => is_password && has("quote") && text[end..].starts_with(' '),
        None => true,
    };
    // The kubelet logs `secret="namespace/name"`.
    let is_object = name == "secret" && value.split_once('/').is_some_and(|(a, b)| is_dns_name(a) && is_dns_name(b));
    let is_empty = value.chars().all(|c| c == '*') || is_among(EMPTY_VALUES, value.trim_matches(['[', ']', '.', ':']));
    // `token: token has expired` has no scheme.
    let is_message = has("scheme") && is_message_word(value.split(' ').next().unwrap_or_default());
    (is_value && !is_object && !is_empty && !is_message && !is_file_path(value)).then_some(start..start + value.len())
}

fn is_number(text: &str) -> bool {
    text.split('/').next().is_some_and(|it| it.len() < 12 && it.chars().all(|c| c.is_ascii_digit() || ".:".contains(c)))
}

fn is_dns_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c))
}

/// As in `cannot get secret: secret "db" not found`.
fn is_noun_of_message(value: &str, rest: &str) -> bool {
    value.eq_ignore_ascii_case("secret") && rest[value.len()..].starts_with(" \"")
}

fn in_queries(text: &str) -> impl Iterator<Item = Range<usize>> {
    PATTERNS.query.captures_iter(text).filter_map(move |found| {
        let (name, value) = (found.get(1)?, found.get(2)?);
        let is_in_url = text[..name.start()].rsplit([' ', '"', '\n']).next()?.contains('?');
        let length = value.as_str().trim_end_matches([',', '.', ':', ';', ')']).len();
        (is_in_url && length > 0 && !is_among(PUBLIC_PARAMETERS, name.as_str()))
            .then(|| value.start()..value.start() + length)
    })
}

fn by_shape(text: &str) -> impl Iterator<Item = Range<usize>> {
    PATTERNS.shape.captures_iter(text).filter_map(|found| {
        let secret = found.iter().skip(1).flatten().next()?;
        let is_prose = found[0].to_ascii_lowercase().starts_with("bearer ")
            && (is_message_word(secret.as_str())
                || is_among("token tokens auth", secret.as_str().trim_end_matches('.')));
        (!is_prose).then(|| secret.range())
    })
}

/// Replaces what looks like a secret by `[hidden]`. A second pass changes nothing.
pub fn hide_secrets(text: &str) -> Cow<'_, str> {
    let named = PATTERNS.name.find_iter(text).filter_map(|name| after_name(text, name));
    let mut secrets: Vec<_> = named.chain(in_queries(text)).chain(by_shape(text)).collect();
    secrets.retain(|secret| !text[secret.start..].starts_with(HIDDEN));
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_by_key(|secret| secret.start);
    let (mut shown, mut done) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= done {
            shown.extend([&text[done..secret.start], HIDDEN]);
        }
        done = done.max(secret.end);
    }
    (shown + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_is_replaced() {
        for form in [
            "kubeadm join --token § --v=5",
            "--token=§ --node a",
            r#"args: ["--password","§","--port","5"]"#,
            "token: §",
            "got token: § from cp-1",
            "password = §",
            "AWS_SECRET_ACCESS_KEY=§ AWS_REGION=eu",
            "export PGPASSWORD='§ §'",
            "SECRET_KEY_BASE=§",
            "SECRET_KEY_BASE: §",
            "DB_PASS_PROD=§ MASTERKEY=§ dbpass=§ secret_id=§",
            "nats://§@bus:4222",
            "X-Api-Key: §",
            "map[Accept:[*/*] X-Api-Key:[§]]",
            "Authorization: Basic §",
            "-H 'Authorization: Bearer §' -v",
            "Bearer § was refused",
            "Cookie: §",
            r#"{"apiKey": "§ §", "user": "bob"}"#,
            r#"{"token":"§\"§","user":"bob"}"#,
            r#"msg="{\"client_secret\": \"§\", \"id\": 1}""#,
            r#"{"name":"DB_PASSWORD","value":"§"}"#,
            "EnvVar{Name:DB_PASSWORD,Value:§,ValueFrom:nil,}",
            "client-key-data: §",
            "password: |\n  §\nport: 5",
            "<password>§</password>",
            r#"  password "§";"#,
            "Server=db;Pwd=§&§;Port=5",
            "host=db password=§ sslmode=disable",
            "postgres://app:§@db/x",
            "postgres://app:§@§@db/x",
            "amqp://app:§/§@db",
            "redis://:§@cache:6379",
            "app:§@tcp(db:3306)/shop",
            "https://§@git.example/repo",
            "curl -u bob:§ https://a",
            r#"Get "https://a/b?access_key=§&timeout=5s&sig=§": EOF"#,
            "http://a/ping?k=§: no answer",
            "-----BEGIN EC PRIVATE KEY-----§§§-----END EC PRIVATE KEY-----",
            "é token=§ é",
        ] {
            let expected = form.replace("§§§", "§").replace(r#"§\"§"#, "§");
            let expected = [' ', '&', '@', '/'].iter().fold(expected, |it, c| it.replace(&format!("§{c}§"), "§"));
            let expected = expected.replace('§', HIDDEN);
            assert_eq!(hide_secrets(&form.replace('§', "hunter2")), expected);
            assert_eq!(hide_secrets(&expected), expected);
        }
        assert_eq!(hide_secrets("Cookie: a=b; session=hunter2"), "Cookie: [hidden]");
        assert_eq!(hide_secrets("password={hunter2 password=<nil>"), "password=[hidden] password=<nil>");
    }

    #[test]
    fn what_a_responder_needs_stays() {
        for text in [
            "token has expired",
            "invalid token: token has expired",
            r#"err="[invalid bearer token, service account token has expired]""#,
            "failed to fetch token: context deadline exceeded",
            r#"failed to fetch token: Post "https://10.0.0.1:6443/api/v1/token?timeout=10s": EOF"#,
            r#"cannot get secret: secret "db" not found"#,
            r#"password authentication failed for user "app""#,
            "E0301 1 secret.go:188] token_manager.go:121] tokens_controller.go:262] failed",
            r#"secretName: db-auth, "secretName":"db-auth" secret="kube-system/db-auth""#,
            r#""secret":{"secretName":"db"},"automountServiceAccountToken":false"#,
            r#"key=node-role.kubernetes.io/master topologyKey: zone "key":"/registry/pods" labelKey=rack"#,
            "--token-auth-file=/srv/tokens.csv --kubelet-client-key=/etc/kubernetes/pki/a.key --token-ttl 5m",
            "--authorization-mode=Node,RBAC --client-cert-auth=true --initial-cluster-token quorate-1",
            "flag --token is required; pass --tls-secret NAME or --auth-secret NAME",
            "has(secret) && token == 'a'",
            "https://auth:8443/a registry:5000/team/auth:v1.2@sha256:ab ssh://ops@cp-1:22",
            "https://registry:5000/v2/app@sha256:ab",
            "GET /api/v1/nodes?labelSelector=rack%3Da&limit=500&resourceVersion=0",
            r#"token="" password= user=bob"#,
            "etcdserver: auth: invalid auth token",
            r#"podKey="kube-system/calico-node-x7" failed to fetch token: pod "x" not found"#,
            "shop/auth-0: CrashLoopBackOff",
            "https://[fd00::5]:5000/v2/app@sha256:ab",
        ] {
            assert_eq!(hide_secrets(text), text);
        }
    }
}
