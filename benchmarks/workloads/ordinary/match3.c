/* match3.rules in C. ./a.out [games=200] [columns=8] */
#include "common.h"
enum { MOVES = 50, ROWS = 8, GEMS = 6 };
static int columns, (*board)[ROWS]; /* board[x][y], with y = 0 at the top */
static long score, waves;

static int inside(int x, int y) { return x >= 0 && x < columns && y >= 0 && y < ROWS; }

static int streak(int x, int y, int dx, int dy) {
    int gem = board[x][y], n = 0;
    for (x += dx, y += dy; inside(x, y) && board[x][y] == gem; x += dx, y += dy) n++;
    return n;
}

static int lined_up(int x, int y) {
    int across = 1 + streak(x, y, 1, 0) + streak(x, y, -1, 0);
    int down = 1 + streak(x, y, 0, 1) + streak(x, y, 0, -1);
    return (across >= 3 ? across : 0) + (down >= 3 ? down : 0);
}

static void swap(int *a, int *b) { int held = *a; *a = *b; *b = held; }

static void settle(int scoring) {
    for (;;) {
        char matched[columns][ROWS];
        memset(matched, 0, sizeof matched);
        for (int x = 0; x < columns; x++)
            for (int y = 0; y < ROWS; y++) {
                int gem = board[x][y];
                if (x + 2 < columns && board[x + 1][y] == gem && board[x + 2][y] == gem)
                    matched[x][y] = matched[x + 1][y] = matched[x + 2][y] = 1;
                if (y + 2 < ROWS && board[x][y + 1] == gem && board[x][y + 2] == gem)
                    matched[x][y] = matched[x][y + 1] = matched[x][y + 2] = 1;
            }
        int gone = 0;
        for (int x = 0; x < columns; x++) {
            int to = ROWS - 1;
            for (int y = ROWS - 1; y >= 0; y--) if (!matched[x][y]) board[x][to--] = board[x][y];
            for (; to >= 0; to--, gone++) board[x][to] = below(GEMS);
        }
        if (!gone) return;
        if (scoring) score += gone, waves++;
    }
}

static void deal(void) {
    for (int x = 0; x < columns; x++) for (int y = 0; y < ROWS; y++) board[x][y] = below(GEMS);
    settle(0);
}

static void move(void) {
    int most = 0, *best_a = NULL, *best_b = NULL;
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < columns; x++)
            for (int down = 0; down < 2; down++) {
                int x2 = x + !down, y2 = y + down;
                if (!inside(x2, y2)) continue;
                int *a = &board[x][y], *b = &board[x2][y2];
                swap(a, b);
                int gain = lined_up(x, y) + lined_up(x2, y2);
                swap(a, b);
                if (gain > most) most = gain, best_a = a, best_b = b;
            }
    if (most) swap(best_a, best_b), settle(1);
    else deal();
}

int main(int argc, char **argv) {
    long games = ARG(1, 200);
    columns = ARG(2, 8);
    double t = cpu();
    board = malloc(columns * sizeof *board);
    for (long g = 1; g <= games; g++) {
        seed_with(g);
        deal();
        for (int i = 0; i < MOVES; i++) move();
    }
    free(board);
    printf("score %.3f waves %.3f seconds %.4f\n", (double)score / games, (double)waves / games,
           cpu() - t);
}
