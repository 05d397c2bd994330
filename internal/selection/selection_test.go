package selection

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestDraw(t *testing.T) {
	five := []int{0, 1, 2, 3, 4}
	for text, want := range map[string]int{"all": 5, "One": 1, "2": 2, "9": 5, "50%": 3, "40 %": 2, "1%": 1, "0": 0, "0%": 0, "101%": 0, "some": 0} {
		var p Pick
		if err := p.UnmarshalText([]byte(text)); err != nil || want == 0 {
			if err == nil || want != 0 {
				t.Errorf("%q: %v", text, err)
			}
			continue
		}
		if got := Draw(p, five, seeded(1)); len(got) != want || !slices.Equal(got, Draw(p, five, seeded(1))) {
			t.Errorf("%q drew %v, want the same %d each time", text, got, want)
		}
	}
	if got := Draw(Pick{Percent: 45, Nearest: true}, five, seeded(1)); len(got) != 2 {
		t.Errorf("45%% of 5, to the nearest, drew %v", got)
	}
	members, sizes := map[int]bool{}, map[int]bool{}
	for seed := range uint64(100) {
		members[Draw(Pick{Count: 1}, five, seeded(seed))[0]] = true
		sizes[len(Draw(Pick{Percent: 60, UpTo: true}, five, seeded(seed)))] = true
	}
	if len(members) != 5 || len(sizes) != 3 || sizes[0] {
		t.Errorf("over many seeds, drew the members %v and the sizes %v", members, sizes)
	}
}

func TestAdmits(t *testing.T) {
	ssd := map[string]string{"disk": "ssd"}
	pod := Pod{Name: "a", Node: "n", Phase: "Running", Annotations: map[string]string{"k": "v"}, NodeLabels: ssd}
	for want, selectors := range map[bool][]Selector{
		true: {
			{},
			{Names: map[string][]string{"ns": {"a"}}, Phases: []string{"Running"}, Annotations: pod.Annotations, Nodes: []string{"n"}},
			{Nodes: []string{"other"}, NodeLabels: ssd},
		},
		false: {
			{Names: map[string][]string{"ns": {"b"}}},
			{Phases: []string{"Pending"}},
			{Annotations: map[string]string{"missing": ""}},
			{Nodes: []string{"other"}},
			{NodeLabels: map[string]string{"disk": "hdd"}},
		},
	} {
		for _, s := range selectors {
			if s.Admits("ns", pod) != want {
				t.Errorf("%v: want %v", s, want)
			}
		}
	}
}
