//! The one command that is ever run in a pod.

/// Where calico-node keeps its sockets, inside the container and on the host.
pub const CALICO_SOCKETS: [&str; 2] = ["/var/run/calico/bird.ctl", "/var/run/calico/bird6.ctl"];

pub fn command<'a>(socket: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["birdcl", "-r", "-s", socket, "show", "protocols"], more].concat()
}

/// Whether it is the only command that is ever run in a pod, in one of its three forms.
pub fn is_command(words: &[&str]) -> bool {
    let is_form = |more: &[&str]| matches!(more, [] | ["all"]) || matches!(more, ["all", name] if is_name(name));
    CALICO_SOCKETS.iter().any(|socket| words.strip_prefix(&command(socket, &[])[..]).is_some_and(is_form))
}

/// It cannot be more than one word of a command.
pub fn is_name(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
