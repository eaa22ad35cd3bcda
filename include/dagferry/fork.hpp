#pragma once

namespace dagferry {

// Lets a child that fork() makes of this process open nodes of its own, while the parent's are at
// work. fork() then waits until none of the library's threads holds a lock that the child needs.
// Call it before the first Node is opened.
//
// The child must neither use nor destroy the objects that it inherits, nor open their repos.
void prepare_for_forks();

}  // namespace dagferry
