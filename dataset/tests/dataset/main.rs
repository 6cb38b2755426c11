mod access;
mod folders;
mod order;
mod support;
