//! What a recording holds of a walkthrough.

use quorate_core::model::*;
use serde_json::Value;

use crate::recording::wire::{Out, Wire, choice, record};

record! {
    Guide { name title preview steps current done total } hiding { inputs },
    GuideStep { id title state is_point_of_no_return place expects conditions offers by_word }
        hiding { text commands back remark until },
    Judged { verdict } hiding { detail more },
}

choice! {
    Stage { Ahead Waiting Asking Blocked Stopped Done Skipped },
    Judgement { Holds Warns = "Mind" Awaited Unknown Fails },
}
