use super::*;
use crate::sources::throttles::Throttle;

rule! {
    /// A client that `quorate throttle` confined to a small priority level is still confined.
    ///
    /// It is a warning. That client's requests wait or fail, so whatever it does is late.
    ///
    /// What to do: fix or roll back the client, and then run `quorate unthrottle USER`.
    code: "client-throttled",
    needs: [THROTTLES],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |Throttle { name, user, made }: &Throttle| {
        let undo = Offer::new(format!("Stop throttling {user}"), ["unthrottle", user]);
        let subject = format!("FlowSchema/{name}");
        in_force(
            cx,
            CODE,
            subject,
            format!("The client {user} is throttled"),
            made,
            "Fix or roll back the client",
            undo,
        )
    };
    cx.world.all().map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let schema = |annotations: serde_json::Value| {
        let spec = serde_json::json!({"rules": [{"subjects": [{"user": {"name": "bot"}}]}]});
        let object = serde_json::json!({"metadata": {"name": "a", "annotations": annotations}, "spec": spec});
        move |world: &mut World| world.put_object("flowschemas", object)
    };
    let found = test.fires(Warning, "bot is throttled", schema(serde_json::json!({"quorate/throttled": "{}"})));
    assert_eq!(found.actions[0].words(), "unthrottle bot");
    test.quiet("it is someone else's FlowSchema", schema(serde_json::json!({})));
}
