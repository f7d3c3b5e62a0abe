//! The options that every command takes.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use quorate_core::model::parse_seconds;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one, at the start]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Manifests to read instead of a cluster: a file, a folder, or - for stdin; may be repeated
    #[arg(short = 'f', long = "filename", global = true, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context", "etcd_endpoints", "bird_socket", "ssh"])]
    pub files: Vec<PathBuf>,
    /// With -f: leave out the files and folders that match, as a line of .gitignore would; may be repeated
    #[arg(long, global = true, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// An etcd snapshot to read instead of a cluster
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["files", "kubeconfig", "context", "etcd_endpoints", "bird_socket", "ssh"])]
    pub snapshot: Option<PathBuf>,
    /// A recording to read instead of a cluster, or - for stdin; FILE@19:04:47 is that moment of it
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["snapshot", "files", "kubeconfig", "context", "etcd_endpoints", "bird_socket", "ssh"])]
    pub recording: Option<PathBuf>,
    /// Nodes to read etcd, BIRD and logs through, with no API server; `local` is this machine
    #[arg(long, global = true, value_name = "HOST,...", value_delimiter = ',', value_parser = super::hosts::name)]
    pub ssh: Vec<String>,
    /// The ssh to use, with its arguments [default: ssh]
    #[arg(long, global = true, value_name = "COMMAND", env = "QUORATE_SSH_COMMAND", hide_env_values = true)]
    pub ssh_command: Option<String>,
    /// etcd's client URLs [default: ETCDCTL_ENDPOINTS, then discovered]
    #[arg(long, global = true, value_name = "URL,...")]
    pub etcd_endpoints: Vec<String>,
    /// etcd's CA [default: ETCDCTL_CACERT, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_cacert: Option<PathBuf>,
    /// A client certificate for etcd [default: ETCDCTL_CERT, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_cert: Option<PathBuf>,
    /// Its key [default: ETCDCTL_KEY, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_key: Option<PathBuf>,
    /// An etcd user; preferably give the password in ETCDCTL_PASSWORD [default: ETCDCTL_USER]
    #[arg(long, global = true, value_name = "NAME[:PASSWORD]")]
    pub etcd_user: Option<String>,
    /// A local BIRD control socket; may be repeated [default: calico-node's, if it is here]
    #[arg(long, global = true, value_name = "PATH")]
    pub bird_socket: Vec<PathBuf>,
    /// Do not run birdcl in calico-node pods
    #[arg(long, global = true)]
    pub no_exec: bool,
    /// Change nothing: plans can be previewed, not run [also: QUORATE_READ_ONLY, or the settings]
    #[arg(long, global = true)]
    pub read_only: bool,
    /// The settings [default: QUORATE_CONFIG, then $XDG_CONFIG_HOME/quorate/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How long a command waits for its sources [default: 60, or 15 for a silent API server]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<u64>,
    /// The output format
    #[arg(short, long, global = true, default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    pub yandex: super::yandex::Flags,
}

impl Global {
    /// To add to a command that is offered, which has to work when it is pasted.
    pub fn ssh_option(&self) -> String {
        let hosts = quorate_core::model::text::shell_word(&self.ssh.join(","));
        if self.ssh.is_empty() { String::new() } else { format!(" --ssh {hosts}") }
    }

    /// Whether a flag is given that a change of context leaves behind.
    pub fn leads_to_one_cluster(&self) -> bool {
        let files = [&self.etcd_cacert, &self.etcd_cert, &self.etcd_key].iter().any(|file| file.is_some());
        let lists = !(self.ssh.is_empty() && self.etcd_endpoints.is_empty() && self.bird_socket.is_empty());
        let yandex = self.yandex.are_given(&Default::default());
        files || lists || yandex || self.etcd_user.is_some() || self.context.is_some()
    }

    pub fn reads_files(&self) -> bool {
        !self.files.is_empty() || self.snapshot.is_some() || self.recording.is_some()
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// Only for `check`
    Sarif,
    /// Only for `check`: annotations for GitHub Actions
    Github,
    /// Only for `check`: metrics for the node exporter's textfile collector
    Prometheus,
}
