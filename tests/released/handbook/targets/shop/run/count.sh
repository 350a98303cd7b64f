pears=3
plums=4
echo "$pears pears"
if [ "$pears" = 0 ]; then
    # region: complain
    echo "no pears"
    # endregion
fi
if [ "$pears" = 9 ]; then
    # region: refund
    echo "a refund"
    # endregion
fi
