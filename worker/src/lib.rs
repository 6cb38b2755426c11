//! Serves work orders.
