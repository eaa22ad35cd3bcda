#pragma once

#include "proto/routing/provider_finder.hpp"

// routing::Router, which implements ProviderFinder, is declared here once it lands. Until then,
// proto::Stack needs only provider_finder.hpp.
