use super::*;

#[test]
fn one_dead_api_server_is_the_outage_only_if_it_is_known_to_be_the_only_one() {
    let verdict = |members: Option<usize>| {
        let mut world = World::default();
        let facts = HostFacts { hostname: "cp-1".into(), api_server_listens: Some(false), ..HostFacts::default() };
        world.apply(Event::Host("cp-1".into(), Ok(facts)), at(0));
        members.into_iter().for_each(|members| poll_etcd(&mut world, etcd_round(&[Serves; 3][..members]), 0));
        let analysis = Analysis::of(&world, at(0), None);
        let down = analysis.findings.iter().find(|it| it.code.as_str() == "api-server-down").unwrap();
        (down.severity, analysis.gap(&HOSTS).is_some())
    };
    assert_eq!(verdict(Some(1)), (Severity::Critical, false));
    assert_eq!(verdict(Some(3)), (Severity::Warning, true));
    assert_eq!(verdict(None), (Severity::Warning, true));
}
