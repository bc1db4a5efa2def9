<?xml version="1.0"?>
<property-set xmlns="http://mcc.lip6.fr/">
  <property>
    <id>a-writer-is-alone</id>
    <formula><all-paths><globally><disjunction>
      <integer-le><tokens-count><place>writing</place></tokens-count><integer-constant>0</integer-constant></integer-le>
      <integer-le><tokens-count><place>reading</place><place>writing</place></tokens-count><integer-constant>1</integer-constant></integer-le>
    </disjunction></globally></all-paths></formula>
  </property>
  <property>
    <id>most-readers</id>
    <formula><place-bound><place>reading</place></place-bound></formula>
  </property>
  <property>
    <id>writers-get-a-turn</id>
    <formula><all-paths><globally><finally><is-fireable><transition>write</transition></is-fireable></finally></globally></all-paths></formula>
  </property>
</property-set>
