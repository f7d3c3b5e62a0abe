use super::*;
use crate::sources::emergency_changes::{EmergencyChange, What};

rule! {
    /// An admission policy that `quorate policy suspend` suspended still denies nothing.
    ///
    /// It is a warning. Requests that break the policy pass, with a warning to the client and a note in the audit log.
    ///
    /// What to do: correct the policy, and then run `quorate policy resume`.
    code: "policy-suspended",
    needs: [EMERGENCY_CHANGES],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |it: &EmergencyChange| {
        let What::Suspended { policy } = &it.what else { return None };
        let subject = format!("ValidatingAdmissionPolicyBinding/{}", it.name);
        let undo = Offer::new(format!("Enforce the admission policy {policy} again"), ["policy", "resume", &subject]);
        Some(in_force(cx, CODE, subject, format!("The admission policy {policy} is suspended"), it, undo))
    };
    cx.world.all().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let binding = |action: &str| {
        let metadata = serde_json::json!({"name": "all", "annotations": {"quorate/suspended": "{}"}});
        let spec = serde_json::json!({"policyName": "strict", "validationActions": [action]});
        let object = serde_json::json!({"metadata": metadata, "spec": spec});
        move |world: &mut World| world.put_object("validatingadmissionpolicybindings", object)
    };
    test.fires(Warning, "The admission policy strict is suspended", binding("Warn"));
    test.quiet("something has made it deny again", binding("Deny"));
}
