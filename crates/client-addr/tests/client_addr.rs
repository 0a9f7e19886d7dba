//! Who is believed.

use std::net::{IpAddr, SocketAddr};

use axum::{Router, routing};
use client_addr::{ClientAddr, ClientAddrLayer, ClientAddrOptions, Peer};
use futures_util::FutureExt;
use layer_contract::support::{call, request, seeded};
use proptest::prelude::*;

fn behind_proxies(header: &str) -> ClientAddrLayer {
    ClientAddrLayer::new(
        ClientAddrOptions::default().trusted_proxies(["10.0.0.0/8", "::1", "unix"]).client_ip_header(header),
    )
    .unwrap()
}

layer_contract::suite!(behind_proxies("forwarded"));

fn at(ip: &str) -> Peer {
    Peer::Tcp(SocketAddr::new(ip.parse().unwrap(), 4711))
}

fn client(layer: ClientAddrLayer, peer: Peer, headers: &[(&str, &str)]) -> String {
    let show = async |client: Option<ClientAddr>| client.map_or("unknown".into(), |client| client.0.to_string());
    let mut request = request("GET", "/", headers);
    request.extensions_mut().insert(peer);
    call(Router::new().route("/", routing::get(show)).layer(layer), request).now_or_never().unwrap().into_body()
}

#[test]
fn the_client_is_the_peer_unless_a_trusted_proxy_sets_the_named_header() {
    let claims = [("x-real-ip", "192.0.2.1"), ("x-forwarded-for", "192.0.2.2")];
    assert_eq!(client(ClientAddrLayer::default(), at("::ffff:10.0.0.1"), &claims), "10.0.0.1");
    assert_eq!(client(ClientAddrLayer::default(), Peer::Unix, &claims), "unknown");
    assert_eq!(client(behind_proxies("x-real-ip"), at("203.0.113.9"), &claims), "203.0.113.9");
    assert_eq!(client(behind_proxies("forwarded"), at("10.0.0.1"), &claims), "10.0.0.1");
    for proxy in [at("10.0.0.1"), at("::ffff:10.0.0.1"), at("::1"), Peer::Unix] {
        assert_eq!(client(behind_proxies("X-Real-IP"), proxy, &claims), "192.0.2.1");
    }
}

#[test]
fn lists_are_walked_from_the_right_past_trusted_hops() {
    for (header, lines, expected) in [
        ("x-real-ip", &["192.0.2.1", "10.0.0.5"][..], "10.0.0.5"),
        ("x-forwarded-for", &["192.0.2.1, 203.0.113.9:80, 10.0.0.5"], "203.0.113.9"),
        ("x-forwarded-for", &["192.0.2.1", "::ffff:203.0.113.9", "10.0.0.5"], "203.0.113.9"),
        ("x-forwarded-for", &["10.0.0.6,10.0.0.5"], "10.0.0.6"),
        ("x-forwarded-for", &["192.0.2.1, nonsense, 10.0.0.5"], "10.0.0.5"),
        ("x-forwarded-for", &[""], "10.0.0.1"),
        (
            "forwarded",
            &["for=192.0.2.1, proto=https;For=\"[2001:db8::7]:443\", for=10.0.0.5;by=10.0.0.1"],
            "2001:db8::7",
        ),
        ("forwarded", &["for=\"[2001:db8::7]\""], "2001:db8::7"),
        ("forwarded", &["for=192.0.2.1, for=_hidden"], "10.0.0.1"),
    ] {
        let headers: Vec<_> = lines.iter().map(|line| (header, *line)).collect();
        assert_eq!(client(behind_proxies(header), at("10.0.0.1"), &headers), expected, "{lines:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_that_the_client_sends_changes_its_address(
        own in "(for=|\"|,|;| |10\\.0\\.0\\.9|192\\.0\\.2\\.1|\\[|\\\\){0,10}",
        real in any::<[u16; 7]>(),
    ) {
        let [a, b, c, d, e, f, g] = real;
        let real = IpAddr::from([0x2001, a, b, c, d, e, f, g]);
        for (header, appended) in [("x-forwarded-for", real.to_string()), ("forwarded", format!("for=\"[{real}]:1\""))] {
            prop_assert_eq!(client(behind_proxies(header), at("10.0.0.1"), &[(header, &format!("{own}, {appended}"))]), real.to_string());
        }
    }

    #[test]
    fn the_client_is_the_last_hop_that_is_not_trusted(
        hops in prop::collection::vec(("10|192", any::<u8>(), "(:80)?", " ?, ?|\n"), 1..6),
    ) {
        let ips: Vec<_> = hops.iter().map(|(net, host, ..)| format!("{net}.0.2.{host}")).collect();
        let expected = ips.iter().rfind(|ip| !ip.starts_with("10.")).unwrap_or(&ips[0]);
        for (header, before, after) in [("x-forwarded-for", "", ""), ("forwarded", "proto=https;For=\"", "\";by=_a")] {
            let entries = ips.iter().zip(&hops).map(|(ip, (.., port, gap))| format!("{gap}{before}{ip}{port}{after}"));
            let text: String = entries.collect();
            let lines: Vec<_> = text.trim_start_matches([' ', ',', '\n']).lines().map(|line| (header, line)).collect();
            prop_assert_eq!(&client(behind_proxies(header), at("10.0.0.1"), &lines), expected);
        }
    }
}

#[test]
fn bad_settings_are_named() {
    let error = |options| ClientAddrLayer::new(options).unwrap_err().to_string();
    let trusting = |proxy| ClientAddrOptions::default().trusted_proxies([proxy]);
    assert!(error(trusting("10.0.0.1")).starts_with("`trustedProxies`: set `clientIpHeader`"));
    assert!(
        error(trusting("proxy.internal").client_ip_header("x-real-ip"))
            .starts_with("`trustedProxies`: \"proxy.internal\"")
    );
    assert!(error(trusting("10.0.0.1").client_ip_header("x-forward-for")).starts_with("`clientIpHeader`"));
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<ClientAddrOptions>(&["trustedProxies", "clientIpHeader"]);
}
