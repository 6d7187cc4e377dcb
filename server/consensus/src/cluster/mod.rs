//! How servers find each other, found a cluster, and come and go.

mod autopilot;
mod bootstrap;
mod gossip;
mod greeting;
mod join;
mod pilot;

pub(crate) use self::{
    autopilot::{Autopilot, Seat, Step, Survey},
    gossip::Gossip,
    greeting::meet,
    join::form,
    pilot::{hand_over, leave, pilot, survey, take_step},
};
