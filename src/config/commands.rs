//! The console's commands. Keymaps, hints, help and the palette all come from this one list.

use serde::Deserialize;

macro_rules! commands {
    ($($variant:ident $name:literal $help:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        pub enum Command {
            $(#[serde(rename = $name)] $variant,)*
        }

        /// Each command, its name and what it does.
        pub const COMMANDS: &[(Command, &str, &str)] = &[$((Command::$variant, $name, $help),)*];
    };
}

commands! {
    Overview "overview" "All panes",
    Bgp "bgp" "Sessions and route reach",
    Selectors "selectors" "What each selector matches",
    Etcd "etcd" "Quorum and members",
    Logs "logs" "The merged log tail",
    Ops "ops" "KubeDB's EtcdOpsRequests",
    Balancers "balancers" "Load balancers and traffic routes",
    ControlPlane "control-plane" "API servers, controllers, admission, DNS and system pods",
    Nodes "nodes" "The nodes, and what the failing ones have in common",
    Pods "pods" "The pods of the control plane and of the system's namespaces",
    Events "events" "The Events of the nodes and of the system's namespaces",
    Findings "findings" "Every finding, and what was not checked",
    Timeline "timeline" "What changed and what happened, in order",
    WhatIf "what-if" "Try a change to the nodes, or an upgrade",
    Diff "diff" "Compare with a snapshot, and see what a restore would lose",
    Actions "actions" "What can be done, beginning with the fix for what is in view",
    Override "override" "Plan: pass a guard, with a reason",
    Run "run" "The action that is running, or the last one",
    Abort "abort" "Run: stop once no write is in flight",
    Advance "advance" "Ramp: go to the next step, even if this one is held",
    StepBack "step-back" "Ramp: go back one step, and end there",
    Journal "journal" "Earlier actions, to resume or undo",
    Guides "guide" "The walkthrough that is open, or the list of them",
    Skip "skip" "Walkthrough: skip the step, with a reason",
    Note "note" "Add a note to the timeline",
    Silence "silence" "Silence the finding in view for a while, or end its silence",
    Handover "handover" "The state now and what is still in force, copied for chat",
    Recording "recording" "Where this is recorded, and the line for observers",
    Publish "publish" "Start or stop a live feed for observers",
    NextFinding "next-finding" "Replay: jump to the next change in the findings, or the demo's next scene",
    PriorFinding "prior-finding" "Replay: jump to the one before",
    Later "later" "Replay: one second forward",
    Earlier "earlier" "Replay: one second back",
    Faster "faster" "Replay: twice the speed",
    Slower "slower" "Replay: half the speed",
    Contexts "context" "Go to another cluster of the kubeconfig",
    Refresh "refresh" "Read the other objects again, pods and Services too; on a plan, plan again",
    NextPane "next-pane" "Go to the next pane",
    PreviousPane "previous-pane" "Go to the previous pane",
    Zoom "zoom" "Zoom the focused pane, or leave it",
    Open "open" "Drill into the row; on the overview, explain the top line; on a finding, describe its object",
    Back "back" "Clear the filter, or go back",
    Up "up" "One row up",
    Down "down" "One row down",
    PageUp "page-up" "One page up",
    PageDown "page-down" "One page down",
    Top "top" "The first row",
    Bottom "bottom" "The last row; in the logs, follow again",
    Filter "filter" "Show only rows that contain a text",
    Prompt "command" "Find a command by its name, or by what it does",
    Describe "describe" "The object's state and Events, and its worst pod's last log",
    Yaml "yaml" "The object's YAML",
    Copy "copy" "Copy the row, the fix or the text",
    Save "save" "Save the table, the fix or the text to a new file",
    Pause "pause" "Logs, run, replay: pause or resume; ramp: hold",
    Level "level" "Logs: raise the lowest level shown; on a pod, its log",
    Wrap "wrap" "Logs: wrap long lines",
    Fold "fold" "Logs: fold repeats, or show each",
    Previous "previous" "Logs: the container's run before its last restart",
    Unfollow "unfollow" "Logs: stop following the pods and files that you added",
    Trace "trace" "The console's own trace, in full",
    Login "login" "Leave the screen to log in to the cluster and the ssh hosts again",
    Mouse "mouse" "Give the mouse to the terminal, or take it back",
    Redraw "redraw" "Redraw the whole screen",
    Suspend "suspend" "Go to the shell; fg returns",
    Help "help" "The keys of this screen, the symbols, and every command",
    Quit "quit" "Quit",
}

/// The commands that take an argument: name, argument, and what they do.
pub const WITH_ARGUMENT: &[(&str, &str, &str)] = &[
    ("do", "ACTION", "Plan an action, written as on the command line, as in: do etcd defrag"),
    ("override", "GUARD REASON", "On a plan: pass that guard"),
    ("what-if", "CHANGE", "Try a change, as in: what-if upgrade 1.24"),
    ("diff", "FILE", "What has changed since that snapshot or recording"),
    ("guide", "NAME [INPUT=VALUE]", "Open that walkthrough, as in: guide upgrade to=1.24"),
    ("skip", "REASON", "On a walkthrough: skip the step"),
    ("note", "TEXT", "Add that to the timeline"),
    ("silence", "TIME REASON", "Silence the finding in view, as in: silence 2h disk on order"),
    ("publish", "HOST[:PATH] [GROUP]", "Keep a feed on that host over ssh; GROUP can read it too"),
    ("save", "FILE", "Save the table, the fix or the text to that new file"),
    ("seek", "TIME", "On a recording: go to 19:04:47, start or end"),
    ("context", "NAME", "Go to that cluster of the kubeconfig"),
    ("theme", "NAME", "Try a theme: dark, light, high-contrast, colour-blind, monochrome or a file"),
    ("node", "NAME", "That node's sessions"),
    ("pods", "NAMESPACE", "That namespace's pods"),
    ("events", "NAMESPACE", "That namespace's Events"),
    ("select", "EXPR", "Try out a Calico selector"),
    ("logs", "SELECTOR [-n NS]", "Follow those pods too"),
    ("file", "PATH", "Follow a local file too"),
    ("level", "LEVEL", "Show debug, info, warning or error and above"),
];
