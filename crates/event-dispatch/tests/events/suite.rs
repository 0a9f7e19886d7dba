//! What every broker must do.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use event_dispatch::{Bus, BusOptions, Error, Event, State, Transaction, handler};
use futures_util::FutureExt;
use layer_contract::support::{Logs, RedisServer, soon, until};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep},
};
use tower::ServiceExt;

use crate::harness::*;

macro_rules! for_each_broker {
    ($($test:ident,)*) => {$(
        mod $test {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn memory() {
                $test(Site(None)).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn needs_redis_server() {
                $test(Site(Some(RedisServer::start().await))).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn needs_redis_server_as_a_cluster() {
                $test(Site(Some(RedisServer::cluster().await))).await;
            }
        }
    )*};
}

for_each_broker! {
    each_service_gets_each_event_once_through_two_dispatchers,
    the_payload_arrives_unchanged_up_to_a_mebibyte,
    an_event_is_parked_until_a_first_subscriber_comes,
    a_service_that_is_down_gets_its_events_later_until_it_is_removed,
    every_instance_gets_it_on_request_and_what_one_leaves_is_handed_on,
    an_invalid_event_reaches_no_handler_and_casts_are_enforced,
    a_handler_that_fails_panics_or_hangs_is_retried_until_a_dead_letter,
    an_event_that_crashes_its_consumer_ends_as_a_dead_letter_alone,
    a_slow_handler_keeps_its_lease_and_a_dead_instance_does_not,
    a_stop_finishes_handlers_and_hands_on_the_rest_at_once,
    an_id_is_stored_once_until_its_transaction_expires,
    a_full_backlog_refuses_only_what_is_bound_for_it,
    full_dead_letters_lose_nothing,
    a_rejected_event_can_be_mended_under_its_id,
    what_several_instances_leave_comes_to_their_heir_once,
    the_intake_is_bounded_over_all_names_and_a_replay_needs_room,
    a_dead_dispatcher_leaves_the_status_with_nobody_to_evict_it,
    a_log_line_has_the_events_fields_and_the_formatters_words,
}

async fn instances(bus: &Bus, service: &str) -> usize {
    bus.status().await.unwrap().services.get(service).map_or(0, |service| service.instances)
}

fn routed<const N: usize>(states: [(&str, State); N]) -> Transaction {
    Transaction::Routed(states.map(|(service, state)| (service.into(), state)).into())
}

async fn turns(bus: &Bus, id: &str, expected: Transaction) {
    until(async || bus.transaction(id).await.unwrap().as_ref() == Some(&expected)).await;
}

async fn each_service_gets_each_event_once_through_two_dispatchers(site: Site) {
    let bus = site.dispatching(options());
    dispatch(&bus);
    // Neither can go on until the other has an event too.
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let sibling = || {
        let (both, is_first) = (both.clone(), Arc::new(AtomicBool::new(true)));
        let meet = handler(async move |_| {
            if is_first.swap(false, SeqCst) {
                both.wait().await;
            }
            Ok(())
        });
        Instance::with(orders(&bus, "mail").concurrency(1), meet)
    };
    let (one, two, tax) = (sibling().await, sibling().await, Instance::start(orders(&bus, "tax")).await);
    let other = Instance::start(bus.consumer("crm", ["user"]).unwrap()).await;
    publish(&bus, 0..600).await;
    all_handled(&bus, 0..600).await;

    let mut mailed = [one.seen.ids(), two.seen.ids()].concat();
    mailed.sort_unstable();
    assert!(mailed.into_iter().eq(0..600) && tax.seen.ids().into_iter().eq(0..600) && other.seen.len() == 0);
    assert_eq!(finished(&bus, 7).await, routed([("mail", State::Handled), ("tax", State::Handled)]));
    let status = bus.status().await.unwrap();
    assert!(status.dispatchers == 2 && status.backlogs().all(|(_, backlog)| backlog.events == 0), "{status:?}");
    assert_eq!((status.services["mail"].instances, &status.services["shop"].casts[..]), (2, &["*".to_owned()][..]));
    until(async || bus.counts().handled == 1200).await;
    assert_eq!([bus.counts().published, bus.counts().routed, bus.counts().retried], [600, 600, 0]);
}

async fn the_payload_arrives_unchanged_up_to_a_mebibyte(site: Site) {
    let bus = site.dispatching(options());
    let mail = Instance::start(bus.consumer("mail", ["USER"]).unwrap()).await;
    let data = "{ \"z\": [],\n \"a\": {}, \"n\": 12345678901234567890123, \"f\": 1.10, \"s\": \"\\u00e9é\\u0000\" }";
    let written =
        format!(r#"{{"id":"a/b?{{c}}","name":"User","operation":"CREATE","data":{data},"scope":[ ],"metadata":1e2}}"#);
    let transaction = try_publish(&bus, Event::from_json(written.as_bytes()).unwrap()).await.unwrap();
    assert!(soon(bus.finished(&transaction)).await.unwrap().unwrap().is_handled());
    let got = mail.seen.0.lock().unwrap().remove(0);
    assert_eq!(
        [got.data.get(), got.scope.as_ref().unwrap().get(), got.metadata.as_ref().unwrap().get()],
        [data, "[ ]", "1e2"]
    );
    assert!(got.is("user", "create") && (&*got.from, got.attempt, got.transaction()) == ("shop", 1, transaction));

    let sized = |bytes: usize| Event::new("user", "create", "x".repeat(bytes - 2)).unwrap();
    assert_eq!(try_publish(&bus, sized(Event::MAX_PAYLOAD_BYTES).scope(0).unwrap()).await, Err(Error::TooLarge));
    try_publish(&bus, sized(Event::MAX_PAYLOAD_BYTES)).await.unwrap();
    mail.seen.reaches(1).await;
    assert_eq!(mail.seen.0.lock().unwrap()[0].data.get().len(), 1 << 20);
}

async fn an_event_is_parked_until_a_first_subscriber_comes(site: Site) {
    let bus = site.bus(options());
    publish(&bus, 0..300).await;
    assert_eq!(bus.transaction("shop/0").await.unwrap(), Some(Transaction::Stored));
    dispatch(&bus);
    until(async || bus.status().await.unwrap().parked.get("order").is_some_and(|parked| parked.events == 300)).await;
    assert_eq!(bus.transaction("shop/0").await.unwrap(), Some(Transaction::Parked));

    let mail = Instance::start(orders(&bus, "mail")).await;
    all_handled(&bus, 0..300).await;
    let late = Instance::start(orders(&bus, "late")).await;
    publish(&bus, [300]).await;
    all_handled(&bus, [300]).await;
    assert_eq!((mail.seen.len(), late.seen.ids()), (301, vec![300]));
    until(async || bus.status().await.unwrap().parked.is_empty()).await;
}

async fn a_service_that_is_down_gets_its_events_later_until_it_is_removed(site: Site) {
    let bus = site.dispatching(options());
    let _mail = Instance::start(orders(&bus, "mail")).await;
    Instance::start(bus.consumer("tax", ["order", "user"]).unwrap()).await.stop().await;
    publish(&bus, 0..50).await;
    turns(&bus, "shop/49", routed([("mail", State::Handled), ("tax", State::Waiting)])).await;
    until(async || bus.status().await.unwrap().services["tax"].backlog.oldest_age >= millis(10)).await;
    let tax = Instance::start(orders(&bus, "tax")).await;
    all_handled(&bus, 0..50).await;
    assert_eq!(tax.stop().await.len(), 50);

    bus.unsubscribe("tax", "User").await.unwrap();
    turns(&bus, &try_publish(&bus, event("user", "u")).await.unwrap(), Transaction::Parked).await;
    publish(&bus, 50..150).await;
    until(async || bus.status().await.unwrap().services["tax"].backlog.events == 100).await;
    assert_eq!([bus.forget("tax").await, bus.forget("tax").await], [Ok(Some(100)), Ok(None)]);
    publish(&bus, [150]).await;
    assert_eq!(finished(&bus, 149).await, routed([("mail", State::Handled), ("tax", State::Discarded)]));
    assert_eq!(finished(&bus, 150).await, routed([("mail", State::Handled)]));
}

async fn every_instance_gets_it_on_request_and_what_one_leaves_is_handed_on(site: Site) {
    let bus = site.dispatching(evicting());
    let everyone = || orders(&bus, "cache").every_instance();
    let (one, two, doomed) =
        (Instance::start(everyone()).await, Instance::start(everyone()).await, Instance::hanging(everyone()).await);
    // A first event shows when all three are registered.
    let mut probes = 1000..;
    until(async || {
        let id = probes.next().unwrap();
        publish(&bus, [id]).await;
        until(async || matches!(bus.transaction(&format!("shop/{id}")).await, Ok(Some(Transaction::Routed(_))))).await;
        matches!(bus.transaction(&format!("shop/{id}")).await, Ok(Some(Transaction::Routed(states))) if states.len() == 3)
    })
    .await;
    publish(&bus, 0..40).await;
    until(async || [&one, &two].iter().all(|instance| instance.seen.ids().into_iter().take(40).eq(0..40))).await;

    let _ = (one.stop().await, two.stop().await, doomed.kill().await);
    until(async || instances(&bus, "cache").await == 0).await;
    publish(&bus, [40]).await;
    let heir = Instance::start(everyone()).await;
    all_handled(&bus, 0..41).await;
    assert!((0..41).all(|id| heir.seen.ids().contains(&id)));
}

async fn an_invalid_event_reaches_no_handler_and_casts_are_enforced(site: Site) {
    let bus = site.dispatching(options());
    let mail = Instance::start(bus.consumer("mail", ["order", "refund"]).unwrap()).await;
    let invalid = || Event::new("order", "create", json!({ "quantity": 0 })).unwrap().id("bad");
    let shop = bus.publisher("shop", ["Order"]).unwrap();
    assert_eq!(shop.clone().oneshot(event("user", 1)).await, Err(Error::NotCast("user".into())));
    let Err(Error::Invalid(violations)) = shop.clone().schemas(schemas()).publish(invalid()).await else {
        panic!("it was stored")
    };
    assert_eq!(
        (&*violations[0].pointer, &*violations[0].rule, bus.transaction("shop/bad").await),
        ("/data/quantity", "minimum", Ok(None))
    );

    for event in [invalid(), event("refund", "name"), Event::new("order", "burn", 1).unwrap().id("operation")] {
        let id = event.id.clone();
        try_publish(&bus, event).await.unwrap();
        assert_eq!(finished(&bus, id).await, Transaction::Rejected);
    }
    let letters = dead_letters(&bus).await;
    for (letter, reason) in
        letters.iter().zip(["/data/quantity breaks `minimum`", "/name breaks `known`", "/operation breaks `known`"])
    {
        assert!(letter.reason.contains(reason) && letter.service.is_none(), "{letter:?}");
    }
    assert_eq!((letters.len(), mail.seen.len(), bus.counts().refused), (3, 0, 2));
}

async fn a_handler_that_fails_panics_or_hangs_is_retried_until_a_dead_letter(site: Site) {
    let bus = site.dispatching(options().max_attempts(3).handler_timeout(millis(300)));
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let faulty = handler(async move |event: Event| match (&*event.id, event.attempt) {
        _ if mended.load(SeqCst) => Ok(()),
        ("0", _) | ("3", 1) => Err("no stamps".into()),
        ("1", _) => panic!("no ink"),
        ("2", _) => pending().await,
        _ => Ok(()),
    });
    let (mail, tax) = (Instance::with(orders(&bus, "mail"), faulty).await, Instance::start(orders(&bus, "tax")).await);
    publish(&bus, 0..5).await;
    all_handled(&bus, 3..5).await;
    for (id, reason) in ["the handler failed: no stamps", "no ink", "timed out after 300ms"].into_iter().enumerate() {
        assert_eq!(finished(&bus, id).await, routed([("mail", State::Dead), ("tax", State::Handled)]));
        let letter =
            dead_letters(&bus).await.into_iter().find(|letter| letter.transaction == format!("shop/{id}")).unwrap();
        assert!(
            letter.reason.contains(reason) && letter.attempts == 3 && letter.service.as_deref() == Some("mail"),
            "{letter:?}"
        );
        assert_eq!(serde_json::from_slice::<Value>(&letter.event).unwrap()["data"], json!({ "quantity": 1 }));
    }
    assert_eq!(mail.seen.ids(), [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4]);

    is_mended.store(true, SeqCst);
    for letter in dead_letters(&bus).await {
        let is_kept = letter.transaction != "shop/2";
        let first = if is_kept { bus.replay(&letter).await } else { bus.purge(&letter).await };
        assert_eq!([first, bus.replay(&letter).await], [Ok(true), Ok(false)]);
    }
    all_handled(&bus, 0..2).await;
    assert_eq!((dead_letters(&bus).await.len(), tax.seen.len(), mail.seen.len()), (0, 5, 14));
}

async fn an_event_that_crashes_its_consumer_ends_as_a_dead_letter_alone(site: Site) {
    let bus = site.dispatching(evicting().max_attempts(4));
    orders(&bus, "mail").subscribe().await.unwrap();
    publish(&bus, 0..8).await;
    until(async || bus.status().await.unwrap().services["mail"].backlog.events == 8).await;
    let (crash, mut crashes) = (Arc::new(Notify::new()), 0);
    loop {
        let crashing = crash.clone();
        // The others take long enough to be under way whenever it strikes.
        let fragile = handler(async move |event: Event| {
            if event.id == "3" {
                crashing.notify_one();
                pending::<()>().await;
            }
            sleep(millis(30)).await;
            Ok(())
        });
        let instance = Instance::with(orders(&bus, "mail"), fragile).await;
        tokio::select! {
            () = crash.notified() => crashes += instance.kill().await.ids().iter().filter(|id| **id == 3).count(),
            _ = finished(&bus, 3) => break,
        }
    }
    all_handled(&bus, (0..8).filter(|id| *id != 3)).await;
    let letters = dead_letters(&bus).await;
    assert!(
        matches!(&letters[..], [letter] if letter.transaction == "shop/3" && letter.reason.contains("died")),
        "{letters:?}"
    );
    assert_eq!(crashes, 4);
}

async fn a_slow_handler_keeps_its_lease_and_a_dead_instance_does_not(site: Site) {
    let bus = site.dispatching(options().idle_time(millis(1500)));
    let slow = Instance::hanging(orders(&bus, "mail")).await;
    publish(&bus, [0]).await;
    slow.seen.reaches(1).await;
    let sibling = Instance::start(orders(&bus, "mail")).await;

    // An instance that dies later shows that the idle time has passed.
    let marker = Instance::start(orders(&bus, "marker")).await;
    until(async || instances(&bus, "marker").await == 1).await;
    marker.kill().await;
    until(async || instances(&bus, "marker").await == 0).await;
    assert_eq!((sibling.seen.len(), instances(&bus, "mail").await), (0, 2));

    slow.kill().await;
    all_handled(&bus, [0]).await;
    assert_eq!((instances(&bus, "mail").await, sibling.seen.0.lock().unwrap()[0].attempt), (1, 2));
}

async fn a_stop_finishes_handlers_and_hands_on_the_rest_at_once(site: Site) {
    let bus = site.dispatching(options().drain_timeout(millis(1500)));
    let gate = Arc::new(Semaphore::new(0));
    let opened = gate.clone();
    let waiting = handler(
        async move |event: Event| if event.id == "0" { Ok(opened.acquire().await.map(drop)?) } else { pending().await },
    );
    let leaving = Instance::with(orders(&bus, "mail"), waiting).await;
    publish(&bus, 0..2).await;
    leaving.seen.reaches(2).await;
    tokio::join!(leaving.stop(), async { gate.add_permits(1) });
    assert!(bus.transaction("shop/0").await.unwrap().unwrap().is_handled());

    let heir = Instance::start(orders(&bus, "mail")).await;
    all_handled(&bus, [1]).await;
    assert_eq!(heir.seen.ids(), [1]);
    assert_eq!(heir.seen.0.lock().unwrap()[0].attempt, 1, "a stop spends no attempt");
}

async fn an_id_is_stored_once_until_its_transaction_expires(site: Site) {
    let bus = site.bus(options().keep_finished(millis(300)));
    let mail = Instance::start(orders(&bus, "mail")).await;
    let (shop, till) = (bus.publisher("shop", ["order"]).unwrap(), bus.publisher("till", ["order"]).unwrap());
    let receipts = tokio::try_join!(
        shop.publish(event("order", 1)),
        shop.publish(event("order", 1)),
        till.publish(event("order", 1))
    )
    .unwrap();
    assert_eq!([receipts.0.was_known, receipts.1.was_known, receipts.2.was_known], [false, true, false]);
    // One that is not finished never expires.
    until(async || bus.status().await.unwrap().intake.oldest_age > millis(400)).await;
    assert!(shop.publish(event("order", 1)).await.unwrap().was_known);

    dispatch(&bus);
    until(async || bus.transaction("shop/1").await == Ok(None) && bus.transaction("till/1").await == Ok(None)).await;
    assert_eq!(mail.seen.ids(), [1, 1]);
    assert!(!shop.publish(event("order", 1)).await.unwrap().was_known);
}

async fn a_full_backlog_refuses_only_what_is_bound_for_it(site: Site) {
    let bus = site.bus(options().max_backlog(5));
    orders(&bus, "mail").subscribe().await.unwrap();
    let outcomes = futures_util::future::join_all((0..7).map(|id| try_publish(&bus, event("order", id)))).await;
    let full = Err(Error::Full("the backlog of \"mail\", in its inbox and in the intake,".into()));
    assert!(outcomes[..5].iter().all(Result::is_ok) && outcomes[5..] == [full.clone(), full.clone()], "{outcomes:?}");

    dispatch(&bus);
    for id in 10..15 {
        turns(&bus, &try_publish(&bus, event("user", id)).await.unwrap(), Transaction::Parked).await;
    }
    assert_eq!(try_publish(&bus, event("order", 5)).await, full);
    let refusal = try_publish(&bus, event("user", 15)).await.unwrap_err().to_string();
    assert_eq!(refusal, "the backlog of \"user\", which has no subscriber, is full");
    // An event that is stored already is not refused.
    publish(&bus, [0]).await;

    let mail = Instance::start(orders(&bus, "mail")).await;
    all_handled(&bus, 0..5).await;
    publish(&bus, [5]).await;
    all_handled(&bus, [5]).await;
    assert!(mail.seen.ids().into_iter().eq(0..6));
}

async fn full_dead_letters_lose_nothing(site: Site) {
    let bus = site.dispatching(options().max_attempts(1).max_dead_letters(1));
    let picky = handler(async |event: Event| if event.id == "9" { Ok(()) } else { Err("no".into()) });
    let _mail = Instance::with(orders(&bus, "mail"), picky).await;
    publish(&bus, [0]).await;
    finished(&bus, 0).await;
    try_publish(&bus, event("refund", 2)).await.unwrap();
    publish(&bus, [1, 9]).await;
    all_handled(&bus, [9]).await;
    until(async || bus.counts().retried >= 6).await;

    let mut buried = Vec::new();
    until(async || {
        for letter in dead_letters(&bus).await {
            bus.purge(&letter).await.unwrap();
            buried.push(letter.transaction);
        }
        buried.len() == 3
    })
    .await;
    buried.sort();
    assert_eq!(buried, ["shop/0", "shop/1", "shop/2"]);
}

async fn a_rejected_event_can_be_mended_under_its_id(site: Site) {
    let bus = site.dispatching(options());
    let mail = Instance::start(orders(&bus, "mail")).await;
    try_publish(&bus, Event::new("order", "create", json!({ "quantity": 0 })).unwrap().id("42")).await.unwrap();
    assert_eq!(finished(&bus, 42).await, Transaction::Rejected);
    publish(&bus, [42]).await;
    assert_eq!(finished(&bus, 42).await, routed([("mail", State::Handled)]));
    assert_eq!((mail.seen.ids(), dead_letters(&bus).await.len()), (vec![42], 1));
}

async fn what_several_instances_leave_comes_to_their_heir_once(site: Site) {
    let bus = site.dispatching(options().max_backlog(5).drain_timeout(millis(1)));
    let everyone = || orders(&bus, "cache").every_instance();
    let leaving = [Instance::hanging(everyone()).await, Instance::hanging(everyone()).await];
    // Each registers its inbox right after its first ping, so a later round trip finds both.
    until(async || instances(&bus, "cache").await == 2).await;
    bus.status().await.unwrap();
    publish(&bus, 0..5).await;
    for instance in &leaving {
        instance.seen.reaches(5).await;
    }
    for instance in leaving {
        instance.stop().await;
    }
    until(async || bus.status().await.unwrap().services["cache"].backlog.events == 5).await;

    let stuck = Instance::hanging(everyone()).await;
    stuck.seen.reaches(5).await;
    assert!(matches!(try_publish(&bus, event("order", 5)).await, Err(Error::Full(_))));
    stuck.stop().await;
    let heir = Instance::start(everyone()).await;
    all_handled(&bus, 0..5).await;
    assert_eq!(heir.seen.ids(), [0, 1, 2, 3, 4]);
}

async fn the_intake_is_bounded_over_all_names_and_a_replay_needs_room(site: Site) {
    let bus = site.bus(options().max_backlog(1).max_attempts(1));
    let (dispatcher, failing) = (dispatch(&bus), handler(async |_| Err("no".into())));
    let mail = Instance::with(orders(&bus, "mail"), failing).await;
    publish(&bus, [0]).await;
    finished(&bus, 0).await;
    mail.stop().await;
    publish(&bus, [1]).await;
    turns(&bus, "shop/1", routed([("mail", State::Waiting)])).await;
    assert!(matches!(bus.replay(&dead_letters(&bus).await[0]).await, Err(Error::Full(_))));

    dispatcher.abort();
    for name in 10..20 {
        try_publish(&bus, event(&format!("name{name}"), name)).await.unwrap();
    }
    let refusal = try_publish(&bus, event("another", 20)).await.unwrap_err().to_string();
    assert_eq!(refusal, "the intake, which waits for a dispatcher, is full");
}

async fn a_dead_dispatcher_leaves_the_status_with_nobody_to_evict_it(site: Site) {
    let bus = site.bus(evicting());
    let dispatcher = dispatch(&bus);
    until(async || bus.status().await.unwrap().dispatchers == 1).await;
    dispatcher.abort();
    until(async || bus.status().await.unwrap().dispatchers == 0).await;
}

async fn a_log_line_has_the_events_fields_and_the_formatters_words(site: Site) {
    let logs = Logs::capture();
    let bus = site.bus(options()).log_with(|event, message| format!("({}) {message}", event.id));
    dispatch(&bus);
    let _tax = Instance::start(orders(&bus, "tax")).await;
    let _mail = Instance::with(
        orders(&bus, "mail"),
        handler(async |_| {
            tracing::info!("in the handler");
            Ok(())
        }),
    )
    .await;
    try_publish(&bus, event("order", 7).request_id("r-1")).await.unwrap();
    until(async || bus.counts().handled == 2 && bus.counts().routed == 1).await;
    for (message, to) in [("(7) event routed", "mail,tax"), ("in the handler", "mail"), ("(7) event handled", "tax")] {
        let expected = [
            ("eventId", "7"),
            ("transaction", "shop/7"),
            ("operation", "create"),
            ("from", "shop"),
            ("to", to),
            ("reqId", "r-1"),
        ];
        let is_it = |line: &Value| {
            line["message"] == message && expected.iter().all(|(field, value)| line["span"][field] == *value)
        };
        assert!(logs.all().iter().any(is_it), "{message} in {:#?}", logs.all());
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_retries_grow_from_a_second_and_a_dead_instances_work_is_handed_on_within_30_seconds() {
    let bus = Site(None).dispatching(BusOptions::default());
    let failing = Instance::with(orders(&bus, "mail"), handler(async |_| Err("no".into()))).await;
    publish(&bus, [0]).await;
    let mut last = Instant::now();
    for (attempt, wait) in [0, 1, 2, 4, 8, 16, 32, 64, 128, 256].into_iter().enumerate() {
        while failing.seen.len() <= attempt {
            sleep(millis(50)).await;
        }
        assert_eq!((std::mem::replace(&mut last, Instant::now()).elapsed() + millis(100)).as_secs(), wait);
    }
    assert_eq!(finished(&bus, 0).await, routed([("mail", State::Dead)]));
    failing.stop().await;

    let doomed = Instance::hanging(orders(&bus, "mail")).await;
    publish(&bus, [1]).await;
    doomed.seen.reaches(1).await;
    doomed.kill().await;
    let _heir = Instance::start(orders(&bus, "mail")).await;
    assert!(tokio::time::timeout(Duration::from_secs(20), bus.finished("shop/1")).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_broker_in_memory_is_bounded_and_frees_what_has_expired() {
    let bus = Site(None).bus(options().max_memory_bytes(10_000).keep_finished(millis(10)));
    let mut stored = 0;
    while try_publish(&bus, event("order", stored)).await.is_ok() {
        stored += 1;
    }
    assert!((10..50).contains(&stored));
    let (_mail, _dispatcher) = (Instance::start(orders(&bus, "mail")).await, dispatch(&bus));
    sleep(millis(1000)).await;
    for id in 0..stored {
        try_publish(&bus, event("user", id)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn what_waits_in_a_process_for_the_broker_is_bounded() {
    let large = Event::new("order", "create", "x".repeat(1_000_000)).unwrap();
    for (event, room) in [(event("order", 0), 10_000), (large, 268)] {
        let shop = Bus::in_memory().publisher("shop", ["order"]).unwrap();
        // Nothing is sent, since this task never yields.
        let mut calls = std::iter::repeat_with(|| shop.publish(event.clone()).now_or_never());
        assert!(calls.by_ref().take(room).all(|outcome| outcome.is_none()));
        assert!(matches!(calls.next(), Some(Some(Err(Error::Full(_))))));
    }
}

#[test]
fn a_bad_setting_is_named() {
    for (options, setting) in [
        (options().idle_time(millis(20)), "idleTime"),
        (options().ping_interval(Duration::ZERO), "pingInterval"),
        (options().max_attempts(0), "maxAttempts"),
        (options().prefix("a}b"), "prefix"),
        (options(), "broker"),
    ] {
        assert_eq!(Bus::new(options, None).unwrap_err().setting(), setting);
    }
    let bus = Bus::in_memory();
    assert_eq!(bus.consumer("a b", ["order"]).unwrap_err().setting(), "service");
    assert_eq!(bus.consumer("mail", ["*"]).unwrap_err().setting(), "events");
    assert_eq!(bus.publisher("shop", ["a:b"]).unwrap_err().setting(), "casts");
}
