//! How servers find each other, found a cluster, and come and go.

mod autopilot;
mod bootstrap;
mod gossip;
mod join;
mod member;
mod pilot;

pub(crate) use self::{
    autopilot::{Autopilot, Seat, Step, Survey},
    gossip::Gossip,
    join::{form, meet},
    member::{Card, Member, Roster},
    pilot::{hand_over, leave, pilot, survey, take_step},
};
