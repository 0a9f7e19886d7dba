//! One process plays a shop, a dispatcher and two services.

use std::future::pending;

use kit::{
    TaskResult,
    event_dispatch::{Bus, Event, Schemas, handler},
};
use serde_json::json;

pub(crate) async fn run() -> TaskResult {
    let bus = Bus::in_memory();
    let schemas = Schemas::default().event(
        "order",
        "create",
        serde_json::from_str(include_str!("../schemas/order/create.json"))?,
    )?;
    tokio::spawn(bus.dispatcher(schemas).run(pending()));

    for (service, failures) in [("mail", 0), ("billing", 1)] {
        let consumer = bus.consumer(service, ["order"])?;
        consumer.subscribe().await?;
        let handle = handler(async move |event: Event| {
            let has_failed = event.attempt <= failures;
            println!("  {service} {} attempt {}", if has_failed { "fails" } else { "succeeds at" }, event.attempt);
            if has_failed { Err("not now".into()) } else { Ok(()) }
        });
        tokio::spawn(consumer.run(handle, pending()));
    }

    let shop = bus.publisher("shop", ["order"])?;
    for (id, quantity) in [("order-1", 2), ("order-1", 2), ("order-2", 0)] {
        let event = Event::new("order", "create", json!({ "item": "tea", "quantity": quantity }))?.id(id);
        println!("shop publishes {id}: {}", event.data);
        let receipt = shop.publish(event).await?;
        match bus.finished(&receipt.transaction).await? {
            _ if receipt.was_known => println!("  it is known already, so nobody gets it again"),
            Some(transaction) if transaction.is_handled() => println!("  every service has handled it"),
            _ => println!(
                "  it is a dead letter: {}",
                bus.dead_letters().next().await?.map(|letter| letter.reason).unwrap_or_default()
            ),
        }
    }
    println!("\nThat was in memory. `events --help` has the commands for Redis.");
    Ok(())
}
