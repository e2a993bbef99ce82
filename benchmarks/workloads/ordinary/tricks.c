/* tricks.rules in C. ./a.out [games=15000] [ranks=13] */
#include "common.h"
enum { SPADES = 3 };
typedef struct { int suit, rank; } Card;
static int ranks;

static int beats(Card a, Card b) { return a.suit == b.suit ? a.rank > b.rank : a.suit == SPADES; }
static int height(Card c) { return c.rank * 4 + c.suit; }
static int worth(Card c) { return height(c) + (c.suit == SPADES ? 4 * ranks : 0); }

/* The index in the hand of the card to play. */
static int choose(int seat, const Card *hand, int held, const Card *trick, int played, int best) {
    if (played == 0) {
        if (seat % 2) return below(held);
        int top = 0;
        for (int i = 1; i < held; i++) if (height(hand[i]) > height(hand[top])) top = i;
        return top;
    }
    int legal[held], n = 0;
    for (int i = 0; i < held; i++) if (hand[i].suit == trick[0].suit) legal[n++] = i;
    if (n == 0) for (int i = 0; i < held; i++) legal[n++] = i;
    if (seat % 2) return legal[below(n)];
    int low = legal[0], winner = -1;
    for (int k = 0; k < n; k++) {
        int i = legal[k];
        if (worth(hand[i]) < worth(hand[low])) low = i;
        if (beats(hand[i], trick[best]) && (winner < 0 || worth(hand[i]) < worth(hand[winner])))
            winner = i;
    }
    return winner >= 0 && best != played - 2 ? winner : low;
}

int main(int argc, char **argv) {
    long games = ARG(1, 15000), tricks = 0, ruffed = 0;
    ranks = ARG(2, 13);
    double t = cpu();
    Card deck[4 * ranks];
    for (long g = 1; g <= games; g++) {
        seed_with(g);
        for (int i = 0; i < 4 * ranks; i++) {
            int j = below(i + 1);
            if (j != i) deck[i] = deck[j];
            deck[j] = (Card){i % 4, i / 4};
        }
        for (int held = ranks, leader = 0; held > 0; held--) {
            Card trick[4];
            int best = 0;
            for (int i = 0; i < 4; i++) {
                int seat = (leader + i) % 4;
                Card *hand = deck + seat * ranks;
                int k = choose(seat, hand, held, trick, i, best);
                trick[i] = hand[k];
                hand[k] = hand[held - 1];
                if (beats(trick[i], trick[best])) best = i;
            }
            leader = (leader + best) % 4;
            tricks += leader % 2 == 0;
            ruffed += trick[best].suit != trick[0].suit;
        }
    }
    printf("tricks %.4f ruffed %.4f seconds %.4f\n", (double)tricks / games,
           (double)ruffed / games, cpu() - t);
}
