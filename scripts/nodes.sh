# Sourced by the scripts that lay out several nodes on one machine. Each node has a network and a
# host name of its own, and shares the files and process ids. The caller must be root, and already
# in network and mount namespaces of its own, so that nothing reaches the machine's network.
nodes=(node1 node2 node3 node4)

# Join the nodes to a new bridge, on which the caller is 192.0.2.1. The link to a node bears its
# name: `ip link set node2 down` loses it. ROVEDIST_NODES tells the tests.
add_nodes() {
    mkdir -p /run/netns
    mount -t tmpfs none /run/netns
    ip link add bridge0 type bridge
    ip link set bridge0 up
    printf '127.0.0.1 localhost\n192.0.2.1 %s\n' "$(hostname)" >/run/netns/.hosts
    for node in "${nodes[@]}"; do
        ip netns add "$node"
        ip link add "$node" type veth peer name eth0 netns "$node"
        ip link set "$node" master bridge0 up
        ip -n "$node" address add "192.0.2.1${node#node}/24" dev eth0
        ip -n "$node" link set eth0 up
        ip -n "$node" link set lo up
        echo "192.0.2.1${node#node} $node" >>/run/netns/.hosts
    done
    mount --bind /run/netns/.hosts /etc/hosts
    export ROVEDIST_NODES=${nodes[*]}
}

# "${on_node[@]}" NODE COMMAND... runs a command there.
on_node=(unshare --uts sh -c 'hostname "$0" && exec nsenter --net="/run/netns/$0" "$@"')
