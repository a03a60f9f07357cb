import { FRAME_BYTES, WINDOW_BYTES } from "../network/link.ts";

// The guest's end of network/link.ts. It connects to ports of the sandbox's loopback, and given a port, listens there
// for the proxy. No shell can listen, so there is one in Perl, which takes little memory and no thread, and one in
// JavaScript, for which the server can lend its own runtime.

export const RELAY_READY = "s3cfs relay ready\n";
/** The exit code of the launcher in a guest that has none of the languages. */
export const NO_LANGUAGE = 97;

/** Arguments: the shared folder, and the port to listen on or 0. */
export const RELAY_LAUNCHER: string = `
lent=$1/runtime
perl -MSocket=pack_sockaddr_in6 -MFcntl -e 1 2>/dev/null && exec perl "$1/relay.pl" "$2"
for runtime in node bun; do
  "$runtime" --version >/dev/null 2>&1 && exec "$runtime" "$1/relay.cjs" "$2"
done
[ -f "$lent/loader" ] && exec "$lent/loader" --library-path "$lent" "$lent/program" "$1/relay.cjs" "$2"
[ -f "$lent/program" ] && exec "$lent/program" "$1/relay.cjs" "$2"
exit ${NO_LANGUAGE}
`;

export const RELAY_PERL: string = String.raw`
use strict;
use Errno;
use Fcntl;
use Socket qw(:DEFAULT IPPROTO_TCP TCP_NODELAY pack_sockaddr_in6 IN6ADDR_LOOPBACK);
my ($listen_port, $last_id, $unread, $listener, %connections) = (shift, -1, "");
$0 = "s3cfs-relay";
$SIG{PIPE} = "IGNORE";

sub emit {
  my $bytes = shift;
  substr($bytes, 0, syswrite(STDOUT, $bytes) // exit, "") while length $bytes;
}
sub frame { emit(pack("a N N/a*", $_[0], $_[1], $_[2] // "")) }
sub add {
  my ($id, $socket) = @_;
  fcntl($socket, F_SETFL, O_NONBLOCK);
  setsockopt($socket, IPPROTO_TCP, TCP_NODELAY, 1);
  $connections{$id} = { socket => $socket, room => ${WINDOW_BYTES}, out => "" };
}
sub drop { delete $connections{$_[0]}; frame("C", $_[0]) }

# Tries each address in turn. Whether one has accepted shows when its socket can be written to.
sub dial {
  my ($id, $address, @others) = @_;
  my $socket;
  return drop($id) unless $address && socket($socket, sockaddr_family($address), SOCK_STREAM, 0);
  add($id, $socket)->{dialing} = \@others;
  connect($socket, $address);
}

sub obey {
  my ($kind, $id, $body) = @_;
  my $number = unpack("N", $body);
  return dial($id, pack_sockaddr_in($number, INADDR_LOOPBACK), pack_sockaddr_in6($number, IN6ADDR_LOOPBACK))
    if $kind eq "O";
  my $c = $connections{$id} or return;
  $c->{out} .= $body if $kind eq "D";
  $c->{room} += $number if $kind eq "W";
  $c->{ending} = 1 if $kind eq "E";
  $c->{closing} = 1 if $kind eq "C";
  delete $connections{$id} if $kind eq "C" && !$c->{ending};
}

sub serve {
  my ($id, $c, $readable, $writable) = @_;
  if ($c->{dialing}) {
    return unless $writable;
    my $others = delete $c->{dialing};
    return getpeername($c->{socket}) ? frame("A", $id) : dial($id, @$others);
  }
  if ($writable) {
    # If nobody reads any more, what was answered is still passed on.
    my $count = syswrite($c->{socket}, $c->{out}) // ($!{EAGAIN} ? 0 : length $c->{out});
    substr($c->{out}, 0, $count, "");
    frame("W", $id, pack("N", $count));
  }
  if ($readable) {
    my $count = sysread($c->{socket}, my $bytes, $c->{room} < ${FRAME_BYTES} ? $c->{room} : ${FRAME_BYTES});
    return $!{EAGAIN} || drop($id) unless defined $count;
    $c->{room} -= $count;
    $c->{ended} = !$count;
    frame($count ? "D" : "E", $id, $bytes);
  }
  return unless $c->{ending} && $c->{out} eq "";
  shutdown($c->{socket}, 1) unless $c->{shut}++;
  drop($id) if $c->{ended} || $c->{closing};
}

if ($listen_port) {
  socket($listener, AF_INET, SOCK_STREAM, 0) && setsockopt($listener, SOL_SOCKET, SO_REUSEADDR, 1)
    && bind($listener, pack_sockaddr_in($listen_port, INADDR_LOOPBACK)) && listen($listener, 511)
    && fcntl($listener, F_SETFL, O_NONBLOCK) or die "cannot listen on port $listen_port: $!\n";
}
emit(${JSON.stringify(RELAY_READY)});

while (1) {
  my ($read, $write) = ("\1", "");
  vec($read, fileno $listener, 1) = 1 if $listener;
  for my $c (values %connections) {
    vec($read, fileno $c->{socket}, 1) = 1 if $c->{room} && !$c->{ended} && !$c->{dialing};
    vec($write, fileno $c->{socket}, 1) = 1 if $c->{dialing} || length $c->{out};
  }
  select($read, $write, undef, undef) > 0 or next;
  if (vec($read, 0, 1)) {
    sysread(STDIN, $unread, ${WINDOW_BYTES}, length $unread) or exit;
    while (length $unread >= 9) {
      my $size = 9 + unpack("x5 N", $unread);
      last if length $unread < $size;
      obey(unpack("a N N/a*", substr($unread, 0, $size, "")));
    }
  }
  for my $id (keys %connections) {
    my $c = $connections{$id};
    # One that was made since the select may have the descriptor of one that was closed since.
    serve($id, $c, map { vec($_, fileno $c->{socket}, 1) } $read, $write) if $c->{watched};
  }
  if ($listener && vec($read, fileno $listener, 1) && accept(my $socket, $listener)) {
    add($last_id += 2, $socket);
    frame("O", $last_id);
  }
  $_->{watched} = 1 for values %connections;
}
`;

export const RELAY_JAVASCRIPT: string = `
const net = require("net");
const connections = new Map();
const listenPort = Number(process.argv[2]);
const settings = { allowHalfOpen: true, noDelay: true };
process.title = "s3cfs-relay";

function number(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value, 0);
  return bytes;
}
function frame(kind, id, body = Buffer.alloc(0)) {
  process.stdout.write(Buffer.concat([Buffer.from(kind), number(id), number(body.length), body]));
}

function add(id, socket) {
  let room = ${WINDOW_BYTES};
  // Bytes, and after them the letters for the end and the close.
  const waiting = [];
  function pass(...more) {
    waiting.push(...more);
    while (waiting.length > 0 && (room > 0 || typeof waiting[0] === "string")) {
      const next = waiting.shift();
      if (next === "C") connections.delete(id);
      if (typeof next === "string") { frame(next, id); continue; }
      const part = next.slice(0, Math.min(room, ${FRAME_BYTES}));
      if (part.length < next.length) waiting.unshift(next.slice(part.length));
      room -= part.length;
      frame("D", id, part);
    }
    if (waiting.length > 0) socket.pause();
    else socket.resume();
  }
  socket.on("data", pass).on("end", () => pass("E")).on("close", () => pass("C")).on("error", () => {});
  let ending = false;
  connections.set(id, (kind, body) => {
    if (kind === "D") socket.write(body, () => frame("W", id, number(body.length)));
    if (kind === "W") { room += body.readUInt32BE(0); pass(); }
    if (kind === "E") { ending = true; socket.end(); }
    if (kind !== "C") return;
    connections.delete(id);
    if (ending && !socket.writableFinished) socket.once("finish", () => socket.destroy());
    else socket.destroy();
  });
}

function dial(id, port, [host, ...others]) {
  if (!host) return frame("C", id);
  const refused = () => dial(id, port, others);
  const socket = net.connect({ host, port, ...settings }, () => {
    frame("A", id);
    add(id, socket.off("error", refused));
  });
  socket.once("error", refused);
}

let unread = Buffer.alloc(0);
process.stdin.on("end", () => process.exit()).on("data", (bytes) => {
  unread = Buffer.concat([unread, bytes]);
  while (unread.length >= 9 && unread.length >= 9 + unread.readUInt32BE(5)) {
    const [kind, id] = [unread.toString("latin1", 0, 1), unread.readUInt32BE(1)];
    const body = unread.slice(9, 9 + unread.readUInt32BE(5));
    unread = unread.slice(9 + body.length);
    if (kind === "O") dial(id, body.readUInt32BE(0), ["127.0.0.1", "::1"]);
    else if (connections.has(id)) connections.get(id)(kind, body);
  }
});

let lastId = -1;
function accept(socket) {
  frame("O", (lastId += 2));
  add(lastId, socket);
}
const ready = () => process.stdout.write(${JSON.stringify(RELAY_READY)});
if (listenPort) net.createServer(settings, accept).listen(listenPort, "127.0.0.1", ready);
else ready();
`;
