use crate::analysis::weights::*;
use crate::model::*;

fn edge(live: usize, standby: usize) -> (Route, Instance) {
    let side = |name: &str, n| (0..n).map(|i| format!("{name}{i}")).collect::<Vec<_>>();
    let edge = Edge::Haproxy { sockets: vec!["/s".into()], backend: "b".into() };
    let route = Route {
        name: "r".into(),
        edge,
        live: side("l", live),
        standby: side("s", standby),
        standby_probe: None,
        rejects: false,
    };
    let servers = route.servers().map(|name| (name.clone(), Server { up: Some(true), ..Server::default() })).collect();
    (route, Instance { servers, fails_over: true, ..Instance::default() })
}

#[test]
fn weights_give_the_share_on_any_numbers_of_servers_with_some_down() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..150 {
        let (route, mut instance) = edge(random.usize(1..=12), random.usize(1..=4));
        let all_up = instance.clone();
        for (name, server) in &mut instance.servers {
            server.configured = Some(random.u32(0..=256));
            server.up = Some(name.ends_with('0') || random.u8(..4) > 0);
        }
        for asked in [0.0, 1.0, 5.0, 35.0, 80.0, f64::from(random.u8(1..100)), 100.0] {
            let weights = choose(&route, &instance, asked);
            let real = real_share(&route, &instance, &weights).unwrap();
            assert!((real - asked).abs() <= tolerance(asked) / 2.0, "{asked}: {weights:?} of {instance:?}");
            assert!(weights.values().all(|weight| *weight <= 256));
            assert!(real_share(&route, &all_up, &weights).unwrap() <= real + 1e-9, "a server's return raises it");
        }
    }
}

#[test]
fn the_smallest_even_weights_are_chosen_and_zeros_only_where_they_must_be() {
    let weights = |live, standby, asked| {
        let (route, instance) = edge(live, standby);
        choose(&route, &instance, asked).into_values().collect::<Vec<_>>()
    };
    assert_eq!(weights(2, 1, 20.0), [1, 1, 8]);
    assert_eq!(weights(2, 1, 100.0), [100, 100, 0]);
    assert_eq!(weights(5, 1, 1.0), [1, 1, 0, 0, 0, 198]);
}

#[test]
fn no_write_on_the_way_overshoots_or_leaves_all_at_zero() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..5_000 {
        let (route, instance) = edge(random.usize(1..=3), random.usize(1..=3));
        let mut any =
            || route.servers().map(|name| (name.clone(), random.u32(0..=256) * random.u32(0..2))).collect::<Weights>();
        let (mut now, after) = (any(), any());
        let share = |weights: &Weights| real_share(&route, &instance, weights);
        let Some(highest) = share(&now).zip(share(&after)).map(|(a, b)| a.max(b)) else { continue };
        for (server, weight) in order(&route, &now.clone(), &after) {
            now.insert(server, weight);
            assert!(share(&now).is_some_and(|share| share <= highest + 1e-9), "{now:?} on the way to {after:?}");
        }
        assert_eq!(now, after);
    }
}
