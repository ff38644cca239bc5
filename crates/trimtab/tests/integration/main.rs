//! Tests of the public library. They share one binary, so that it is linked once.

mod effects;
mod identification;
mod imports;
mod jobs;
mod layers;
mod linear;
mod logs;
mod mdp;
mod methods;
mod numerics;
mod outside;
mod registry;
mod replay;
mod safeguards;
mod scenarios;
mod study;
