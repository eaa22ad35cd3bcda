# The dashboard and the API's description, as strings in the library.

function(dagferry_read_assets variable)
  set(all "")
  foreach(name IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name})
    file(READ ${PROJECT_SOURCE_DIR}/${name} content)
    string(APPEND all "${content}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

dagferry_read_assets(page web/index.html)
dagferry_read_assets(styles web/style.css)
dagferry_read_assets(scripts web/dom.js web/format.js web/words.js web/api.js web/daemon.js web/view.js
                     web/actions.js web/table.js web/chart.js web/transfer.js web/transfers.js
                     web/fleet.js web/overview.js web/peers.js web/share.js web/shares.js web/node.js
                     web/main.js)
dagferry_read_assets(openapi docs/openapi.yaml)
configure_file(cmake/assets.cpp.in assets.cpp @ONLY)
target_sources(dagferry PRIVATE ${PROJECT_BINARY_DIR}/assets.cpp)
