openapi: 3.1.0
info:
  title: dagferry admin API
  version: "1"
  license: {name: Apache-2.0 OR MIT, identifier: Apache-2.0 OR MIT}
  description: |
    On the repo's socket `control.sock` it needs no token. On the TCP port of `serve --admin`, every
    route but `/healthz` needs one, and a foreign Host or Origin gets 403. Each of the two keeps up
    to 128 event streams open, and answers further ones with 429.

    Later releases may add routes, fields, events, and values of `code`, `waiting_on`,
    `condition` and `phase`.
    A parameter or a field that a request does not have is an error. Beside a `name` or a `path`
    stands `name_hex` or `path_hex` if it is not UTF-8, and `name_escaped` or `path_escaped` if it is
    not safe to show as it is.
security: [{token: []}]

paths:
  /:
    get:
      operationId: getDashboard
      summary: The dashboard. A browser without a token gets the same page with status 401
      responses:
        "200": {description: One page, content: {text/html: {}}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: getHealth
      summary: Answers once the node's event loop has
      security: []
      responses:
        "200":
          description: It is alive
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        "200": {description: Its text format, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1:
    get:
      operationId: listRoutes
      summary: The routes that this node has
      responses:
        "200":
          description: Each with the names that its query may have
          content:
            application/json:
              schema:
                type: object
                required: [routes]
                properties:
                  routes:
                    type: array
                    items:
                      type: object
                      required: [method, path, parameters]
                      properties:
                        method: {type: string}
                        path: {type: string}
                        parameters: {$ref: "#/components/schemas/Strings"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      operationId: getDescription
      summary: This file
      responses:
        "200": {description: OpenAPI 3.1, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/node:
    get:
      operationId: getNode
      summary: The node and its totals
      responses:
        "200":
          description: The node
          content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/fleet:
    get:
      operationId: listFleet
      summary: The nodes that serve this node's catalog, with those that fell silent in the last day
      responses:
        "200":
          description: By host. It is empty outside a fleet
          content:
            application/json:
              schema:
                type: object
                required: [nodes]
                properties: {nodes: {type: array, items: {$ref: "#/components/schemas/FleetNode"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/roots:
    get:
      operationId: listRoots
      summary: The repo's roots, as `dagferry ls` gives them
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [roots]
                properties: {roots: {type: array, items: {$ref: "#/components/schemas/Root"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/names:
    get:
      operationId: listNames
      summary: The versions that the repo's names retain
      responses:
        "200":
          description: By name, and then newest first
          content:
            application/json:
              schema:
                type: object
                required: [versions]
                properties: {versions: {type: array, items: {$ref: "#/components/schemas/Version"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/shares:
    get:
      operationId: listShares
      summary: A page of the names and the other roots, newest first, with who may fetch each now
      description: It looks at no file, so it is quick. The audit finds files that have changed.
      parameters:
        - {name: search, in: query, description: "A part of a name, a path or a CID, in any case", schema: {type: string}}
        - {name: root, in: query, explode: false, schema: {$ref: "#/components/schemas/Strings"}}
        - $ref: "#/components/parameters/Offset"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: The page, and how many the filters choose in all
          content:
            application/json:
              schema:
                type: object
                required: [total, shares]
                properties:
                  total: {$ref: "#/components/schemas/Count"}
                  shares: {type: array, items: {$ref: "#/components/schemas/Share"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/shares/{subject}:
    parameters: [{$ref: "#/components/parameters/Subject"}]
    get:
      operationId: getShare
      summary: One root or name, with a ticket
      responses:
        "200":
          description: The share
          content: {application/json: {schema: {$ref: "#/components/schemas/Share", required: [ticket]}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/shares/{subject}/entries:
    parameters: [{$ref: "#/components/parameters/Subject"}]
    get:
      operationId: listEntries
      summary: A page of a folder's entries, a file itself, or another block's links
      parameters:
        - {name: path, in: query, description: "Under the root, as in `2026/june`", schema: {type: string}}
        - $ref: "#/components/parameters/Offset"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: In the order of the DAG
          content:
            application/json:
              schema:
                type: object
                required: [total, entries, path]
                properties:
                  total: {$ref: "#/components/schemas/Count"}
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  path: {type: string}
                  path_hex: {type: string}
                  path_escaped: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/shares/{subject}/remove:
    parameters: [{$ref: "#/components/parameters/Subject"}]
    post:
      operationId: removeShare
      summary: Forgets it, as `dagferry rm` does. The files stay
      responses:
        "200":
          description: Its subject
          content:
            application/json:
              schema: {type: object, required: [removed], properties: {removed: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/imports:
    get:
      operationId: listImports
      summary: The last ten imports that were started on this port or socket, newest first
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [imports]
                properties: {imports: {type: array, items: {$ref: "#/components/schemas/Import"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: startImport
      summary: Adds a path in the background, as `dagferry add` does
      description: Up to four run at once, with the daemon's rights. They stop when the daemon does.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties:
                path: {type: string, description: "The absolute path or s3:// URL of a file, a folder or a CAR"}
                name: {type: string}
                private: {type: boolean}
                copy: {type: boolean}
                exclude: {$ref: "#/components/schemas/Strings"}
      responses:
        "202":
          description: It has begun
          content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/imports/{number}/cancel:
    parameters: [{name: number, in: path, required: true, schema: {type: integer}}]
    post:
      operationId: cancelImport
      summary: Stops it soon after, with the error `interrupted`, unless it has finished
      responses:
        "200":
          description: The import
          content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/grants:
    get:
      operationId: listGrants
      summary: The grants on private roots, without their secrets
      responses:
        "200":
          description: All of them, expired ones included
          content:
            application/json:
              schema:
                type: object
                required: [grants]
                properties: {grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addGrant
      summary: Makes a root or a name private for good, and grants access to it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [label]
              properties:
                root: {type: string}
                name: {type: string, description: In place of the root}
                label: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$"}
                peer: {type: string, description: "Without it, the grant is for the ticket's holders"}
                expires_in: {type: string, description: Like `12h` or `7d`}
      responses:
        "201":
          description: The grant, with a ticket that cannot be had again
          content:
            application/json:
              schema:
                type: object
                required: [label, root, name, peer, created, expires, expired, ticket, token, served, warnings]
                properties:
                  label: {type: string}
                  root: {type: [string, "null"]}
                  name: {type: [string, "null"]}
                  peer: {type: [string, "null"]}
                  created: {type: string, format: date-time}
                  expires: {type: [string, "null"], format: date-time}
                  expired: {type: boolean}
                  ticket: {type: string}
                  token: {type: [string, "null"], description: "The ticket's secret, for the gateway"}
                  served: {type: boolean, description: A running `serve` honours the grant}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/grants/{label}/revoke:
    parameters: [{name: label, in: path, required: true, schema: {type: string}}]
    post:
      operationId: revokeGrant
      summary: Ends a grant, and the transfers that need it. The root stays private
      responses:
        "200":
          description: The grant that it was
          content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers:
    get:
      operationId: listTransfers
      summary: A page of the transfers, live and finished
      parameters:
        - $ref: "#/components/parameters/IdFilter"
        - $ref: "#/components/parameters/StatusFilter"
        - name: condition
          in: query
          description: Only live transfers have one
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/Condition"}}
        - $ref: "#/components/parameters/PeerFilter"
        - $ref: "#/components/parameters/AgeFilter"
        - {name: order, in: query, schema: {enum: [oldest, newest], default: oldest}}
        - $ref: "#/components/parameters/Offset"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: The page, and how many transfers the filters choose in all
          content:
            application/json:
              schema:
                type: object
                required: [total, transfers]
                properties:
                  total: {$ref: "#/components/schemas/Count"}
                  transfers: {type: array, items: {$ref: "#/components/schemas/Transfer"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: startTransfer
      summary: Starts a detached pull or push, or continues the same one
      description: |
        It runs with the daemon's rights and monitor settings. A peer that cannot be reached, or an
        output that is in the way, shows in the transfer, and not in this answer.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf: [{$ref: "#/components/schemas/Pull"}, {$ref: "#/components/schemas/Push"}]
      responses:
        "201": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/prune:
    post:
      operationId: pruneTransfers
      summary: Forgets the finished transfers among those chosen. Their data stays
      parameters:
        - $ref: "#/components/parameters/IdFilter"
        - $ref: "#/components/parameters/StatusFilter"
        - $ref: "#/components/parameters/PeerFilter"
        - $ref: "#/components/parameters/AgeFilter"
      responses:
        "200":
          description: How many
          content:
            application/json:
              schema:
                type: object
                required: [pruned]
                properties: {pruned: {$ref: "#/components/schemas/Count"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getTransfer
      summary: One transfer, with its timeline
      responses:
        "200": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/{id}/pause:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: pauseTransfer
      summary: Pauses it, also across reboots
      responses:
        "200": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: resumeTransfer
      summary: Ends our own pause
      responses:
        "200": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/{id}/restart:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: restartTransfer
      summary: Restarts it at once. A responder can only ask its peer for that
      responses:
        "200": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/transfers/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: cancelTransfer
      summary: Ends it for good. What was verified is kept
      responses:
        "200": {$ref: "#/components/responses/Transfer"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/peers:
    get:
      operationId: listPeers
      summary: The peers that are connected or have live transfers, the stalled ones first
      parameters:
        - {name: past, in: query, description: Also the last 1000 that have left, schema: {type: boolean}}
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [peers]
                properties: {peers: {type: array, items: {$ref: "#/components/schemas/Peer"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/peers/{peer}:
    parameters:
      - name: peer
        in: path
        required: true
        description: Its ID, or a start or an end of that which only one known peer has
        schema: {type: string}
    get:
      operationId: getPeer
      summary: One peer, with its requests in both directions
      responses:
        "200":
          description: The peer. One that we have nothing to do with is idle
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Peer", required: [incoming, outgoing]}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit:
    get:
      operationId: getAudit
      summary: What `dagferry doctor` finds. It looks at every shared file, so do not poll it often
      responses:
        "200":
          description: The findings. `ok` is false if one of them is a fault
          content:
            application/json:
              schema:
                type: object
                required: [ok, findings]
                properties:
                  ok: {type: boolean}
                  findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/events:
    get:
      operationId: followEvents
      summary: Server-sent events, from now on
      description: |
        `stats` comes at once and then every second, with a Stats. Every other event has an Event:
        `transfer_changed`, `access_refused`, `receive_error`, `request_queued`, `request_started`,
        `request_finished`, `response_completed`, `response_failed` and `cancelled_by_peer`.
        A slow reader loses events other than endings, and one that is far behind is cut off.
      parameters:
        - $ref: "#/components/parameters/PeerFilter"
        - {name: transfer, in: query, description: An ID or its unique start, schema: {type: string}}
      responses:
        "200": {description: It goes on until either side leaves, content: {text/event-stream: {}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    Id:
      {name: id, in: path, required: true, description: An ID or its unique start, schema: {type: string}}
    Subject: {name: subject, in: path, required: true, description: A CID or `@NAME`, schema: {type: string}}
    Offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 100}}
    IdFilter: {name: id, in: query, description: The start of an ID, schema: {type: string}}
    StatusFilter:
      name: status
      in: query
      explode: false
      schema: {type: array, items: {$ref: "#/components/schemas/Status"}}
    PeerFilter:
      name: peer
      in: query
      description: An ID, or a start or an end of that which only one known peer has
      schema: {type: string}
    AgeFilter:
      name: older_than
      in: query
      description: Like `30s` or `24h`, since its end, or else since its opening
      schema: {type: string}

  responses:
    Transfer:
      description: The transfer, once any change is durable
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Transfer"
            required: [wire_id, selector, vouchers, voucher_results, timeline]
    Error:
      description: |
        400 for a wrong request, 401 without the token, 403 for a foreign Host or Origin, 404 for
        what is not there, 405 for a wrong method, 409 if the state of the transfer or the node is in
        the way, 413 for a body over 64 KiB, 500 for a failure of the node, and 503 for one of its
        object store or database
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {$ref: "#/components/schemas/Error"}}

  schemas:
    Count: {type: integer, minimum: 0}
    Counts:
      description: By name. Those that are zero are left out
      type: object
      additionalProperties: {$ref: "#/components/schemas/Count"}
    Strings: {type: array, items: {type: string}}
    Time: {type: string, format: date-time}
    MaybeTime: {type: [string, "null"], format: date-time}
    MaybeText: {type: [string, "null"]}
    Status:
      enum: [Requested, Queued, Ongoing, TransferFinished, ResponderCompleted, Finalizing,
             ResponderFinalizing, ResponderFinalizingTransferFinished, Completing, Completed,
             Failing, Failed, Cancelling, Cancelled]
    Condition: {enum: [moving, waiting, pausing, paused, stalled]}
    Error:
      type: object
      required: [code, message]
      properties: {code: {type: string}, message: {type: string}}
    MaybeError: {anyOf: [{$ref: "#/components/schemas/Error"}, {type: "null"}]}
    Requests:
      type: object
      required: [incoming, outgoing]
      properties:
        incoming: {$ref: "#/components/schemas/Count"}
        outgoing: {$ref: "#/components/schemas/Count"}

    Node:
      type: object
      required: [peer, version, started, serving, addresses, reach, access, accepts_pushes,
                 repo_bytes, free_bytes, stats]
      properties:
        peer: {type: string}
        version: {type: string}
        started: {$ref: "#/components/schemas/Time"}
        serving: {type: boolean}
        addresses: {$ref: "#/components/schemas/Strings"}
        reach:
          description: From where each address can be reached
          type: object
          additionalProperties: {enum: [public, relay, private, loopback]}
        access: {$ref: "#/components/schemas/Access"}
        accepts_pushes: {type: boolean}
        repo_bytes: {$ref: "#/components/schemas/Count"}
        free_bytes: {$ref: "#/components/schemas/Count"}
        stats: {$ref: "#/components/schemas/Stats"}
    Stats:
      description: Bytes are of GraphSync messages. Totals count from the node's start
      type: object
      required: [time, connections, peers, statuses, conditions, finished, restarts, requests,
                 requests_refused, queued_bytes, sent_bytes, received_bytes, backlog_bytes,
                 reserved_bytes]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        connections: {$ref: "#/components/schemas/Count"}
        peers: {$ref: "#/components/schemas/Count", description: Those that use GraphSync}
        statuses: {$ref: "#/components/schemas/Counts", description: Of live transfers}
        conditions: {$ref: "#/components/schemas/Counts"}
        finished: {$ref: "#/components/schemas/Counts"}
        restarts: {$ref: "#/components/schemas/Count"}
        requests: {$ref: "#/components/schemas/Requests"}
        requests_refused: {$ref: "#/components/schemas/Count"}
        queued_bytes: {$ref: "#/components/schemas/Count"}
        sent_bytes: {$ref: "#/components/schemas/Count"}
        received_bytes: {$ref: "#/components/schemas/Count"}
        backlog_bytes: {$ref: "#/components/schemas/Count"}
        reserved_bytes: {$ref: "#/components/schemas/Count"}
    Root:
      type: object
      required: [cid, origin, bytes, complete, private, created, name, sequence, path]
      properties:
        cid: {type: string}
        origin: {enum: [added, served, fetched, pushed]}
        bytes: {type: [integer, "null"]}
        complete: {type: [boolean, "null"]}
        private: {type: boolean}
        created: {type: [string, "null"], format: date-time}
        name: {type: [string, "null"]}
        sequence: {type: [integer, "null"]}
        path: {type: string}
        path_hex: {type: string}
        path_escaped: {type: string}

    Access:
      description: Who may fetch without a grant
      type: object
      required: [open, peers, tokens]
      properties:
        open: {type: boolean, description: Anyone may}
        peers: {$ref: "#/components/schemas/Strings", description: The allow list}
        tokens: {$ref: "#/components/schemas/Count", description: How many are accepted}
    Share:
      type: object
      required: [subject, roots, access, grants, command]
      properties:
        subject: {type: string, description: A CID or `@NAME`}
        roots:
          description: A name's versions, newest first, or else the root at each of its paths
          type: array
          items: {$ref: "#/components/schemas/Root"}
        access:
          description: Null unless it is on offer without a grant
          anyOf: [{$ref: "#/components/schemas/Access"}, {type: "null"}]
        grants: {type: array, items: {$ref: "#/components/schemas/Grant", required: [served]}}
        command:
          $ref: "#/components/schemas/MaybeText"
          description: The command that fetches it. Null if it is not on offer, or needs a grant's secret
        ticket: {$ref: "#/components/schemas/MaybeText", description: It has no secret. Null as `command` is}
    Entry:
      type: object
      required: [cid, type, size, name, claimed_bytes]
      properties:
        cid: {type: string}
        type: {enum: [file, folder, symlink, other, missing]}
        size: {type: [integer, "null"], description: Of a file}
        claimed_bytes: {type: [integer, "null"], description: What its link says of all the blocks under it}
        name: {type: string}
        name_hex: {type: string}
        name_escaped: {type: string}
    Import:
      type: object
      required: [number, path, bytes, total_bytes, finished, subjects, warnings, error]
      properties:
        number: {$ref: "#/components/schemas/Count"}
        path: {type: string}
        path_escaped: {type: string}
        bytes: {$ref: "#/components/schemas/Count"}
        total_bytes: {type: [integer, "null"]}
        finished: {type: boolean}
        subjects: {$ref: "#/components/schemas/Strings", description: Of the shares that it has made}
        warnings: {$ref: "#/components/schemas/Strings", description: Such as what it has left out}
        error: {$ref: "#/components/schemas/MaybeError"}

    Version:
      type: object
      required: [name, sequence, root, created, bytes, profile, omissions, private]
      properties:
        name: {type: string}
        sequence: {type: integer}
        root: {type: string}
        created: {type: string, format: date-time}
        bytes: {type: integer}
        profile: {type: string}
        omissions: {type: boolean, description: It leaves out entries that could not be read}
        private: {type: boolean}

    Grant:
      type: object
      required: [label, root, name, peer, created, expires, expired]
      properties:
        label: {type: string}
        root: {type: [string, "null"]}
        name: {type: [string, "null"], description: Set if the root is not}
        peer: {type: [string, "null"]}
        created: {type: string, format: date-time}
        expires: {type: [string, "null"], format: date-time}
        expired: {type: boolean}
        served: {type: boolean, description: "Only in a Share: its holders can fetch now"}

    Pull:
      description: With neither `output` nor `car`, the blocks go into the repo
      type: object
      required: [direction, root]
      additionalProperties: false
      properties:
        direction: {const: pull}
        root: {type: string, description: "A CID, a link, a ticket or @NAME, each with an optional path"}
        addresses: {$ref: "#/components/schemas/Strings", description: "A ticket or a gateway's link needs none"}
        search: {type: boolean, description: "Without addresses, look for providers"}
        token:
          type: string
          description: Peers get a proof of it. A gateway gets it only if that is the one address
        gateway_tokens:
          type: object
          description: A bearer token for each URL, which must be HTTPS or on loopback
          additionalProperties: {type: string}
        rate_limit: {$ref: "#/components/schemas/Count", description: Bytes a second}
        output: {type: string, description: The absolute path of the file or folder to create}
        car: {type: string, description: The absolute path of a CAR to write instead}
        force: {type: boolean, description: "Overwrite files, and with update keep no conflicts"}
        update: {type: boolean, description: Bring the output up to date}
        delete: {type: boolean, description: "With update, remove what the new version lacks"}
        allow_expansion: {type: boolean, description: Write a DAG that unpacks to over 100 times its size}
        scope: {enum: [all, entity, block]}
        bytes: {type: string, description: "FROM:TO, with both ends included"}
        selector: {type: string, description: In DAG-JSON}
        protocol: {enum: [auto, graphsync, data-transfer, filecoin, bitswap]}
    Push:
      type: object
      required: [direction, root, addresses]
      additionalProperties: false
      properties:
        direction: {const: push}
        root: {type: string, description: A CID that is in the repo}
        addresses: {$ref: "#/components/schemas/Strings", minItems: 1}
        token: {type: string, description: The peer gets a proof of it}
        rate_limit: {$ref: "#/components/schemas/Count", description: Bytes a second}
        name: {type: string, description: For the receiver's inbox}
    FleetNode:
      type: object
      required: [host, peer, version, last_heard, live, this, transfers]
      properties:
        host: {type: string}
        peer: {$ref: "#/components/schemas/MaybeText"}
        version: {type: string}
        last_heard: {$ref: "#/components/schemas/Time"}
        live: {type: boolean, description: It was heard within the last 10 s}
        this: {type: boolean, description: It is the node that answers}
        transfers: {$ref: "#/components/schemas/Counts", description: Unfinished ones by condition}
    Transfer:
      type: object
      required: [id, status, direction, role, protocol, peer, root, name, blocks, bytes, total_bytes,
                 wire_bytes, route, restarts, attempts, initiator_paused, responder_paused, detached,
                 created, deadline, next_attempt, finished, phase, waiting_on, condition, cause,
                 next, error, node]
      properties:
        id: {type: string}
        node: {$ref: "#/components/schemas/MaybeText", description: The host of another node that runs it}
        status: {$ref: "#/components/schemas/Status"}
        direction: {enum: [pull, push]}
        role: {enum: [initiator, responder]}
        protocol: {enum: [auto, graphsync, data-transfer, filecoin, http, bitswap]}
        peer: {type: string, description: Empty in a search for providers}
        root: {type: string}
        name: {type: string, description: "Where a get writes, or what a push is called, or empty"}
        name_hex: {type: string}
        name_escaped: {type: string}
        blocks: {$ref: "#/components/schemas/Count"}
        bytes: {$ref: "#/components/schemas/Count"}
        total_bytes: {type: [integer, "null"]}
        wire_bytes: {$ref: "#/components/schemas/Count"}
        route: {enum: [direct, relayed, null], description: Null until data has moved in this run}
        restarts: {$ref: "#/components/schemas/Count"}
        attempts: {$ref: "#/components/schemas/Count", description: Failures since the last progress}
        initiator_paused: {type: boolean}
        responder_paused: {type: boolean}
        detached: {type: boolean}
        created: {$ref: "#/components/schemas/Time"}
        deadline: {$ref: "#/components/schemas/MaybeTime"}
        next_attempt: {$ref: "#/components/schemas/MaybeTime"}
        finished: {$ref: "#/components/schemas/MaybeTime"}
        phase: {$ref: "#/components/schemas/MaybeText"}
        waiting_on: {$ref: "#/components/schemas/MaybeText"}
        condition: {anyOf: [{$ref: "#/components/schemas/Condition"}, {type: "null"}]}
        cause: {$ref: "#/components/schemas/MaybeText", description: Of its condition. For people}
        next: {$ref: "#/components/schemas/MaybeText", description: What happens next. For people}
        error: {$ref: "#/components/schemas/MaybeError"}
        wire_id: {type: string}
        selector: {type: string}
        vouchers: {$ref: "#/components/schemas/Strings", description: Their types}
        voucher_results: {$ref: "#/components/schemas/Strings"}
        timeline:
          type: array
          items:
            type: object
            required: [time, event, message]
            properties:
              time: {$ref: "#/components/schemas/Time"}
              event: {type: string}
              message: {type: string}

    Peer:
      description: Its totals count from the node's start, also across connections
      type: object
      required: [peer, condition, cause, addresses, route, silent_ms, last_heard, transfers, requests,
                 bitswap, queued_bytes, sent_bytes, received_bytes, backlog_bytes, reserved_bytes]
      properties:
        peer: {type: string}
        condition: {anyOf: [{$ref: "#/components/schemas/Condition"}, {const: idle}]}
        cause: {$ref: "#/components/schemas/MaybeText"}
        addresses: {$ref: "#/components/schemas/Strings", description: One for each connection}
        route: {enum: [direct, relayed, null], description: Null without a connection}
        silent_ms: {type: [integer, "null"], description: Since its last byte. Null without a connection}
        last_heard: {$ref: "#/components/schemas/MaybeTime", description: Also of a peer that has left}
        transfers: {$ref: "#/components/schemas/Counts", description: The live ones by their condition}
        requests: {$ref: "#/components/schemas/Requests"}
        bitswap:
          type: object
          required: [wants, sent_blocks, received_blocks]
          properties:
            wants: {$ref: "#/components/schemas/Count", description: Those yet to be looked up}
            sent_blocks: {$ref: "#/components/schemas/Count"}
            received_blocks: {$ref: "#/components/schemas/Count"}
        queued_bytes: {$ref: "#/components/schemas/Count"}
        sent_bytes: {$ref: "#/components/schemas/Count"}
        received_bytes: {$ref: "#/components/schemas/Count"}
        backlog_bytes: {$ref: "#/components/schemas/Count"}
        reserved_bytes: {$ref: "#/components/schemas/Count"}
        incoming: {type: array, items: {$ref: "#/components/schemas/Request"}}
        outgoing: {type: array, items: {$ref: "#/components/schemas/Request"}}
    Request:
      type: object
      required: [id, root, selector, priority, extensions, state, waiting_on, transfer, age_ms,
                 loads, path, queued_bytes, sent_bytes, received_bytes]
      properties:
        id: {$ref: "#/components/schemas/Count"}
        root: {type: string}
        selector: {type: string, description: In DAG-JSON}
        priority: {type: integer}
        extensions: {$ref: "#/components/schemas/Strings", description: Their names}
        state: {enum: [queued, running, paused, completing_send]}
        waiting_on: {type: string}
        transfer: {$ref: "#/components/schemas/MaybeText"}
        age_ms: {$ref: "#/components/schemas/Count"}
        loads: {$ref: "#/components/schemas/Count"}
        path: {type: string, description: Of its next load}
        path_hex: {type: string}
        path_escaped: {type: string}
        queued_bytes: {$ref: "#/components/schemas/Count"}
        sent_bytes: {$ref: "#/components/schemas/Count"}
        received_bytes: {$ref: "#/components/schemas/Count"}
    Finding:
      type: object
      required: [severity, code, message, remedy]
      properties:
        severity: {enum: [warning, fault]}
        code: {type: string}
        message: {type: string}
        remedy: {type: string}
    Event:
      description: That of a transfer has `id` to `bytes`, and that of a request the two after them
      type: object
      required: [peer, error]
      properties:
        peer: {type: string}
        error: {$ref: "#/components/schemas/MaybeError"}
        id: {type: string}
        event: {type: string, description: "go-data-transfer's name. CleanupComplete is the last"}
        status: {$ref: "#/components/schemas/Status"}
        root: {type: string}
        bytes: {$ref: "#/components/schemas/Count"}
        request: {$ref: "#/components/schemas/Count"}
        direction: {enum: [incoming, outgoing]}
        dropped_before: {$ref: "#/components/schemas/Count"}
