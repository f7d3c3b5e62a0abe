use super::*;
use crate::sources::admission_policies::Policy;

rule! {
    /// An admission policy that `quorate policy suspend` suspended still denies nothing.
    ///
    /// It is a warning. Requests that break the policy pass, with a warning to the client and a note in the audit log.
    ///
    /// What to do: correct the policy, and then run `quorate policy resume`.
    code: "policy-suspended",
    needs: [ADMISSION_POLICIES],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |it: &Policy| {
        let (policy, binding) = (&it.name, it.binding.as_ref().filter(|_| it.is_suspended)?);
        let subject = format!("ValidatingAdmissionPolicyBinding/{binding}");
        let undo = Offer::new(format!("Enforce the admission policy {policy} again"), ["policy", "resume", &subject]);
        Some(in_force(
            cx,
            CODE,
            subject,
            format!("The admission policy {policy} is suspended"),
            &it.suspended,
            "Correct the policy",
            undo,
        ))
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
    let found = test.fires(Warning, "The admission policy strict is suspended", binding("Warn"));
    assert!(found.next_step().starts_with("Correct the policy. Then run: quorate policy resume"), "{found:?}");
    test.quiet("something has made it deny again", binding("Deny"));
}
