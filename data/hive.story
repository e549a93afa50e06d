FIELD OF THE INVENTION

The invention relates to beekeeping, and in particular to a hive stand that weighs a hive and reports the weight without disturbing the colony.

BACKGROUND

A beekeeper learns much from the weight of a hive. A steady gain shows that nectar is coming in and that more room will soon be needed. A sudden loss of two or three kilograms on a warm morning means that a swarm has left. A slow loss in late winter warns that the stores are running out. Many beekeepers estimate the weight by lifting the back of the hive with one hand. This practice is inexact, and it requires a visit to the apiary.

Electronic scales for hives are known. In such a scale the hive rests permanently on one or more load cells. A load cell that bears a heavy load for months creeps, so that its reading changes although the load does not. The reading also varies with the temperature. On a clear spring day the resulting error can be larger than the whole gain of that day. The error could be removed by taking the hive off the scale and setting the zero again, but a full hive may weigh eighty kilograms. There is therefore a need for a scale that can find its own zero while the hive stays in place.

SUMMARY

According to the invention, a hive stand has a base, a platform that carries the hive, and a load cell that is normally free of the load. The platform rests on fixed posts of the base. A motor turns a cam, which raises a lever until the load cell lifts the platform clear of the posts. A controller reads the load cell once before the platform is lifted and once afterwards, and takes the difference as the weight. The controller then lowers the platform onto the posts again. Because the two readings are taken a few seconds apart, neither creep nor temperature affects the difference.

In a preferred form, the controller postpones a measurement when the readings fluctuate, as they do in a strong wind. A radio sends the weight to the beekeeper, together with an alarm if the weight has fallen by more than a set amount.

DETAILED DESCRIPTION

FIG. 1 shows a hive stand 10 from the side. The stand 10 has a rectangular base 12 of galvanized steel tube. Four legs 14 support the base 12, and each leg 14 ends in a threaded foot by which the base can be levelled. A post 16 rises from each corner of the base 12. The top of each post 16 is conical.

A platform 18 lies on the four posts 16. The underside of the platform 18 has four sockets 20 that receive the conical tops. The sockets 20 centre the platform each time it is lowered, so that it cannot wander. A hive 22 of any usual pattern stands on the platform 18 and may be strapped to it. A skirt 24 hangs from the edge of the platform 18. The skirt 24 keeps rain and grass away from the mechanism, but it does not touch the base 12.

As shown in FIG. 2, a lever 26 is hinged to one side of the base 12 by a pin 28. The lever 26 extends under the middle of the platform 18 to the opposite side. A load cell 30 is bolted to the lever 26 near the pin 28, directly below the centre of the platform. The load cell 30 carries a small lifting plate 32. When the lever 26 is in its lower position, a gap of about one millimetre separates the lifting plate 32 from the platform 18. The load cell 30 then bears nothing but the plate.

The free end of the lever 26 carries a roller 34, which rides on a cam 36. A geared motor 38 turns the cam 36 through a worm drive. The worm drive cannot be turned backwards by the load, so the motor 38 needs no current to hold the lever in either position. Half a turn of the cam 36 raises the lifting plate 32 by three millimetres. The plate 32 first closes the gap and then lifts the platform 18 off the posts 16. The conical tops remain inside the sockets 20 throughout, and they would catch the platform if it tilted. The lift takes about eight seconds. It is so gentle that the bees do not react to it.

FIG. 3 is a diagram of the electrical parts. A controller 40 is connected to the load cell 30, to the motor 38 and to a switch 42 that senses the position of the cam 36. A battery 44 supplies the controller 40, and a solar panel 46 charges the battery. The controller 40 sleeps between measurements. It typically wakes once an hour by day and once at midnight, when all the foragers are at home.

On waking, the controller 40 averages the signal of the unloaded load cell 30 for two seconds and stores the result as a zero reading. It then runs the motor 38 until the switch 42 reports that the cam 36 has made half a turn. After a pause in which the hive 22 comes to rest, the controller 40 averages the signal again to obtain a loaded reading. Finally it runs the motor 38 for another half turn and takes a second zero reading. The weight is the loaded reading minus the mean of the two zero readings.

If the signal fluctuates by more than a threshold during the loaded reading, the controller 40 discards the measurement and tries again ten minutes later. If the two zero readings disagree, ice or debris has probably bridged the gap, and the controller reports a fault. If the battery 44 is low, the controller 40 does not begin a lift, so that the platform 18 is never left raised.

A radio 48 sends each weight to a receiver at the beekeeper's house. The controller 40 compares each weight with the one before. A loss of more than one kilogram within an hour causes a swarm alarm. The beekeeper then has a good chance of finding the swarm while it still hangs near the apiary.

Since the load cell 30 is loaded for only a few minutes each day, an inexpensive cell is sufficient. The posts 16 also protect the cell from the shock of a heavy box being dropped onto the hive during an inspection. In another embodiment, one motor drives a long shaft with several cams, and each cam lifts its own platform in turn. A row of hives can then share a single controller, battery and radio. The cam may also be replaced by a screw or by an inflatable cushion.

@highlight

A hive stand weighs a beehive without keeping a load cell under load. The hive stands on a platform that normally rests on posts of a base. A motor turns a cam that raises a lever, so that a load cell on the lever lifts the platform clear of the posts. A controller reads the load cell before and during the lift and takes the difference as the weight, which removes errors due to creep and temperature. The controller repeats measurements that are disturbed by wind. A radio sends the weight to the beekeeper, with an alarm when a sudden loss indicates a swarm.
